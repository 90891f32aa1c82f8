-- name: record_rescues
INSERT INTO pgqueue.rescue (worker_id, job_id, attempt, state, at)
SELECT worker, job, attempt, state, pgqueue.now()
FROM @rows(rescued, worker bigint, job bigint, attempt integer, state text)
WHERE true
ON CONFLICT (worker_id, job_id) DO NOTHING

-- name: record_exit
-- Within a minute, since a name may have been used before.
UPDATE pgqueue.ended_worker SET exit = :exit
WHERE name = :name AND ended_at > pgqueue.now() - 60000000 AND ending <> 'stopped' AND exit IS NULL

-- name: recent_endings
-- Of the last day. Clean stops must not crowd out the failures.
SELECT id FROM pgqueue.ended_worker WHERE ended_at > pgqueue.now() - 86400000000
ORDER BY ending IN ('stopped', 'interrupted'), ended_at DESC LIMIT :limit

-- name: rescued_from
SELECT worker_id FROM pgqueue.rescue WHERE job_id = :job

-- name: ended_workers
SELECT id, name, info, ending, exit, started_at, ended_at
FROM pgqueue.ended_worker WHERE id @in(:ids) ORDER BY ended_at DESC, id DESC

-- name: rescues
SELECT worker_id, job_id, attempt, state FROM pgqueue.rescue WHERE worker_id @in(:ids)
ORDER BY worker_id, job_id
