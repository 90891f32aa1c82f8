UPDATE pgqueue.job AS job
SET args = twin.new_args,
    run_at = coalesce(twin.due, pgqueue.now() + twin.delay),
    state = CASE
        WHEN job.state = 'pending' THEN 'pending'
        WHEN coalesce(twin.due, pgqueue.now() + twin.delay) > pgqueue.now() THEN 'scheduled'
        ELSE 'available'
    END
FROM @rows(twin, job_id bigint, new_args text, due bigint, delay bigint)
WHERE job.id @probe(twin.job_id) AND job.started_at IS NULL
RETURNING id
