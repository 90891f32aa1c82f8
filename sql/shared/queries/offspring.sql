-- The children and undos of these jobs, and the jobs that they have added to their workflows.
SELECT id FROM pgqueue.job WHERE parent_id @in(:ids)
UNION ALL
SELECT id FROM pgqueue.history WHERE parent_id @in(:ids)
UNION ALL
SELECT added_id FROM pgqueue.addition WHERE job_id @in(:ids)
LIMIT :limit
