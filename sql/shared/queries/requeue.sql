-- Without a delay the job keeps its place. One that has never started goes back to having no start.
-- A job that is half done must be finished, so it loses its expiry. An undo is no work done.
UPDATE pgqueue.job AS job
SET state = new_state, worker_id = NULL, claim = NULL, attempt = attempt - refund,
    run_at = coalesce(wait_until, pgqueue.now() + delay, run_at),
    wait = coalesce(new_wait, wait),
    expires_at = CASE
        WHEN expires_at IS NULL OR new_wait IS NOT NULL THEN NULL
        WHEN (
            SELECT true FROM pgqueue.note AS note
            WHERE note.job_id = job.id AND topic = 'step' AND coalesce(sort, 'step') <> 'undo' LIMIT 1
        ) THEN NULL
        ELSE expires_at
    END,
    first_due_at = CASE WHEN started THEN coalesce(first_due_at, run_at) ELSE first_due_at END,
    started_at = CASE WHEN started OR first_due_at IS NOT NULL THEN started_at END,
    crashes = coalesce(new_crashes, crashes), errors = coalesce(new_errors, errors),
    snoozes = CASE WHEN snoozed THEN coalesce(snoozes, 0) + 1 ELSE snoozes END,
    args = coalesce(new_args, args), unreadable_since = new_unreadable_since,
    missing_key = new_missing_key
FROM @rows(outcome,
    job_id bigint, new_state text, refund integer, new_crashes integer, new_errors text,
    new_wait text, wait_until bigint,
    delay bigint, started boolean, snoozed boolean, new_args text, new_unreadable_since bigint,
    new_missing_key text
)
WHERE @join(job.id, outcome.job_id)
RETURNING state, queue, priority, grp, kind, run_at
