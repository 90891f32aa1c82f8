INSERT INTO pgqueue.rescue (worker_id, job_id, attempt, state, at)
SELECT worker, job, attempt, state, pgqueue.now()
FROM @rows(rescued, worker bigint, job bigint, attempt integer, state text)
WHERE true
ON CONFLICT (worker_id, job_id) DO NOTHING
