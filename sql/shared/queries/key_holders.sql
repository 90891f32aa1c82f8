-- One snapshot, so that a job which is just moving to the history is seen on one side.
SELECT
    key, job_id, until, coalesce(expires_at > pgqueue.now(), false),
    (SELECT started_at IS NULL FROM pgqueue.job WHERE id = job_id),
    (SELECT state FROM pgqueue.history WHERE id = job_id)
FROM pgqueue.unique_key
WHERE key @in(:keys)
