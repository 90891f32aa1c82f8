-- A job that jitter delays was first due at its tick.
UPDATE pgqueue.job AS job SET first_due_at = tick
FROM @rows(fired, job_id bigint, tick bigint)
WHERE @join(job.id, fired.job_id)
