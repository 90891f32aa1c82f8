SELECT worker_id, job_id, attempt, state FROM pgqueue.rescue WHERE worker_id @in(:ids)
ORDER BY worker_id, job_id
