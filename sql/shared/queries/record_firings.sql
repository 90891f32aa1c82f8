-- What a row leaves out stays as it is.
UPDATE pgqueue.schedule
SET next_at = coalesce(due, next_at), fired_until = coalesce(new_until, fired_until),
    gap_from = coalesce(new_gap_from, gap_from), gap_until = coalesce(new_gap_until, gap_until),
    last_job_id = coalesce(job, last_job_id),
    last_run_at = CASE WHEN job IS NULL THEN last_run_at ELSE pgqueue.now() END
FROM @rows(
    firing,
    schedule text, due bigint, job bigint, new_until bigint, new_gap_from bigint, new_gap_until bigint
)
WHERE @join(name, firing.schedule)
