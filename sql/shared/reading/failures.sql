-- name: failure
SELECT
    job_id, cancelled, attempt, max_attempts, crashes, snoozes, worker_id, run_at, started_at, expires_at,
    finished_at
FROM pgqueue.failure WHERE hook_id = :hook

-- name: later_steps
SELECT name FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND ended_at > :ended_at
