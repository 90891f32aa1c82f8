-- The final jobs that have no key to free, or whose key can be locked without waiting.
SELECT id FROM pgqueue.history AS job
WHERE id @in(:ids) AND (
    (SELECT true FROM pgqueue.unique_key WHERE key = job.unique_key AND job_id = job.id) IS NULL
    OR (SELECT true FROM pgqueue.unique_key WHERE key = job.unique_key @for(UPDATE SKIP LOCKED))
)
