-- Version 1 can end a job and leave its waits. One snapshot, so that a job which has just parked
-- keeps its own.
DELETE FROM pgqueue.signal_wait
WHERE job_id @in(:ids) AND (
    SELECT true FROM pgqueue.job
    WHERE id @probe(job_id) AND state || '' = 'pending' AND coalesce(wait, '') <> '' ORDER BY id
) IS NULL
