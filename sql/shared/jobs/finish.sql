-- name: tally
INSERT INTO pgqueue.tally (at, state, queue, kind, kept, ended, waited)
SELECT pgqueue.now(), state, queue, kind, kept, ended, waited
FROM @rows(cell,
    state text, queue text, kind text, kept bigint, ended bigint, waited bigint
)

-- name: unreadable
SELECT id, kind, errors FROM pgqueue.job @index(pgqueue.job_unreadable)
WHERE unreadable_since IS NOT NULL AND missing_key IS NULL ORDER BY unreadable_since LIMIT :limit

-- name: lock_jobs
-- Skips a row that an open transaction holds, which would otherwise stall the whole batch.
SELECT
    id, worker_id, claim, state, queue, kind, attempt, errors, watched,
    CASE WHEN awaits IS NULL THEN workflow_id END, sequence, (started_at - run_at) / 1000,
    (SELECT true FROM pgqueue.cancellation WHERE job_id = id), pgqueue.now(), unreadable_since,
    missing_key,
    parent_id, wait, (SELECT erase FROM pgqueue.cancellation WHERE job_id = id)
FROM pgqueue.job WHERE id @in(:ids)
@for(UPDATE SKIP LOCKED)

-- name: archive
-- A job that fails is marked as unwinding: with 'undo' if it has undos to run, or else with 'call' or
-- 'map' if it has only children to cancel.
INSERT INTO pgqueue.history (
    @job_columns, run_at, first_due_at, expires_at, max_attempts, prior_attempts, watched, worker_id, claim,
    state, attempt, crashes, errors, snoozes, finished_at, output, error, unwinding
)
SELECT
    @job_columns, run_at, first_due_at, expires_at, max_attempts, prior_attempts, watched, worker_id, claim,
    new_state, attempt - refund, coalesce(new_crashes, crashes), coalesce(new_errors, errors),
    coalesce(snoozes, 0), pgqueue.now(), output, error,
    CASE WHEN new_state <> 'completed' THEN (
        SELECT coalesce(max(sort) FILTER (WHERE sort = 'undo'), max(sort)) FROM pgqueue.note AS note
        WHERE note.job_id = job.id AND topic = 'step' AND sort IN ('call', 'map', 'undo')
    ) END
FROM @rows(outcome,
    job_id bigint, new_state text, refund integer, new_crashes integer, new_errors text,
    output text, error text
), pgqueue.job AS job
WHERE @join(job.id, outcome.job_id)
RETURNING id, unwinding

-- name: drop_jobs
DELETE FROM pgqueue.job WHERE id @in(:ids)

-- name: drop_cancellations
-- A request to erase lasts until its job has gone.
DELETE FROM pgqueue.cancellation
WHERE job_id @in_query(
    SELECT job_id FROM pgqueue.cancellation WHERE job_id @in(:ids) AND erase IS NULL @for(UPDATE SKIP LOCKED)
)

-- name: requeue
-- Without a delay, the job keeps its place in its lane. If it has never really started, its start
-- time is cleared. A job that has saved a step or begun a wait must be finished, so it loses its
-- expiry. Registering an undo does not count as a step.
UPDATE pgqueue.job AS job
SET state = new_state, worker_id = NULL, claim = NULL, attempt = attempt - refund,
    run_at = coalesce(wait_until, pgqueue.now() + delay, run_at),
    wait = coalesce(new_wait, wait), prior_attempts = coalesce(new_prior_attempts, prior_attempts),
    max_attempts = coalesce(new_max_attempts, max_attempts),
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
    new_wait text, wait_until bigint, new_prior_attempts integer, new_max_attempts integer,
    delay bigint, started boolean, snoozed boolean, new_args text, new_unreadable_since bigint,
    new_missing_key text
)
WHERE @join(job.id, outcome.job_id)
RETURNING state, queue, priority, grp, kind, run_at
