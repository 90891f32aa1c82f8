-- One snapshot, so that a job which is just moving to the history is seen on one side.
-- A job that is being undone counts as one that has started.
SELECT
    key, job_id, until, coalesce(expires_at > pgqueue.now(), false),
    coalesce(
        (SELECT started_at IS NULL FROM pgqueue.job WHERE id = job_id),
        (SELECT false FROM pgqueue.history WHERE id = job_id AND coalesce(unwinding, '') IN ('undo', 'undoing'))
    ),
    (SELECT state FROM pgqueue.history WHERE id = job_id)
FROM pgqueue.unique_key
WHERE key @in(:keys)
    AND (:keyed OR NOT EXISTS (SELECT 1 FROM pgqueue.encryption WHERE name = 'secret'))
