-- A statement apart from the lock, whose snapshot may be too old to show a key's new job.
DELETE FROM pgqueue.unique_key
WHERE key @in(:keys) AND (SELECT true FROM pgqueue.job WHERE id = job_id) IS NULL
    AND (SELECT unwinding FROM pgqueue.history WHERE id = job_id) IS NULL
