UPDATE pgqueue.job AS job
SET args = twin.new_args,
    run_at = coalesce(twin.new_run_at, pgqueue.now() + twin.new_delay),
    state = CASE
        WHEN job.state = 'pending' THEN 'pending'
        WHEN coalesce(twin.new_run_at, pgqueue.now() + twin.new_delay) > pgqueue.now() THEN 'scheduled'
        ELSE 'available'
    END,
    expires_at = coalesce(twin.new_expires_at, CASE
        WHEN job.state <> 'pending' THEN coalesce(twin.new_run_at, pgqueue.now() + twin.new_delay) + twin.new_expires_after
    END),
    expires_after = CASE WHEN job.state = 'pending' THEN twin.new_expires_after END
FROM @rows(twin, job_id bigint, new_args text, new_run_at bigint, new_delay bigint, new_expires_at bigint, new_expires_after bigint)
WHERE @join(job.id, twin.job_id) AND job.started_at IS NULL
RETURNING id
