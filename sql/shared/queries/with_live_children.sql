SELECT DISTINCT parent_id FROM pgqueue.job @index(pgqueue.job_parent)
WHERE parent_id IS NOT NULL AND parent_id @in(:ids)
