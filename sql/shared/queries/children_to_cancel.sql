SELECT id, parent_id FROM pgqueue.job @index(pgqueue.job_parent)
WHERE parent_id IS NOT NULL AND parent_id @in(:ids)
    AND (SELECT true FROM pgqueue.cancellation WHERE job_id = id) IS NULL
ORDER BY parent_id LIMIT :limit
