-- name: lock_jobs_and_wait
-- Operators' actions wait for a locked row, where workers skip it.
SELECT id FROM pgqueue.job WHERE id @in(:ids) AND state || '' @in(:states) ORDER BY id @for(UPDATE)

-- name: end_timed_waits
-- A retry ends a wait for time.
UPDATE pgqueue.note SET state = 'done', ended_at = pgqueue.now()
WHERE job_id @in(:ids) AND topic = 'step' AND sort = 'wait' AND state = 'waiting'
    AND name = (SELECT wait FROM pgqueue.job AS job WHERE id @probe(job_id) AND job.state || '' = 'scheduled' ORDER BY id)

-- name: run_now
-- An available job keeps its place in its lane. A pending one still waits for its parents or its
-- turn. If it is stopped at a wait instead, it runs from the top, and may stop there again.
UPDATE pgqueue.job
SET state = CASE WHEN state = 'pending' AND wait IS NULL THEN 'pending' ELSE 'available' END,
    run_at = CASE WHEN run_at < pgqueue.now() AND (state <> 'pending' OR wait IS NULL) THEN run_at ELSE pgqueue.now() END,
    expires_at = NULL, expires_after = NULL
WHERE id @in(:ids)
RETURNING state, queue, priority, grp, kind, run_at

-- name: request_cancellations
-- It does not touch the job's row, which the handler's own transaction may hold.
INSERT INTO pgqueue.cancellation (job_id)
SELECT id FROM pgqueue.job WHERE id @in(:ids) AND state || '' @in(:states) ORDER BY id
ON CONFLICT (job_id) DO UPDATE SET job_id = excluded.job_id
RETURNING job_id

-- name: lock_keys_and_wait
-- Locks the unique keys that these jobs hold for a period. Such a key still counts as held once its
-- job has gone, so a delete must remove it too. Keys are locked before jobs and in order, as
-- producers do.
SELECT key FROM pgqueue.unique_key
WHERE key @in_query(
    SELECT unique_key FROM pgqueue.job WHERE id @in(:ids) AND unique_key IS NOT NULL
    UNION ALL
    SELECT unique_key FROM pgqueue.history WHERE id @in(:ids) AND unique_key IS NOT NULL
) AND job_id @in(:ids) AND coalesce(expires_at > pgqueue.now(), false)
ORDER BY key
@for(UPDATE)

-- name: lock_history_and_wait
SELECT id FROM pgqueue.history WHERE id @in(:ids) AND state || '' @in(:states) ORDER BY id @for(UPDATE)

-- name: remove_jobs
DELETE FROM pgqueue.job WHERE id @in(:ids)
RETURNING id, state, queue, kind, watched, workflow_id, awaits, sequence, unique_key, parent_id

-- name: children_among
SELECT id, parent_id, name FROM pgqueue.history WHERE id @in(:ids) AND coalesce(parent_id, 0) > 0 ORDER BY id

-- name: cancel_dead
-- A dead job stays a dead letter, unless it holds other jobs back.
UPDATE pgqueue.history AS job SET state = 'cancelled', finished_at = pgqueue.now()
WHERE id @in(:ids) AND state || '' = 'dead' AND (
    sequence IS NOT NULL OR workflow_id IS NOT NULL OR unwinding IN ('call', 'map')
    OR (SELECT sort = 'undo' FROM pgqueue.note AS note WHERE job_id = job.parent_id AND topic = 'step' AND note.name = job.name)
    OR (SELECT true FROM pgqueue.edge WHERE parent_id = job.id AND state IN ('new', 'pending') LIMIT 1)
)
RETURNING id, queue, kind, CASE WHEN awaits IS NULL THEN workflow_id END, sequence, parent_id, unwinding

-- name: reopen_edges
-- The settler looks at a retried job's parents afresh. An undo still waits for its turn.
UPDATE pgqueue.edge SET state = 'new'
WHERE child_id @in(:ids) AND state @edge_states(new, pending, ordered, broken, missing) AND state <> 'ordered'

-- name: revive
-- Moves failed jobs back to the live table, without their expiry. They are marked as watched,
-- because a child that was added while they were dead could not mark them. An attempt that is added
-- to max_attempts is added to prior_attempts too, so that later waits do not grant it again.
INSERT INTO pgqueue.job (
    @job_columns, attempt, errors, snoozes, run_at, first_due_at, crashes, watched, max_attempts,
    prior_attempts, state
)
SELECT
    @job_columns, attempt, errors, snoozes, pgqueue.now(), coalesce(first_due_at, run_at), 0, true,
    CASE WHEN max_attempts > attempt THEN max_attempts ELSE attempt + 1 END,
    coalesce(prior_attempts, 0) + CASE WHEN max_attempts > attempt THEN 0 ELSE attempt + 1 - max_attempts END,
    CASE
        WHEN sequence IS NOT NULL OR awaits IS NOT NULL
            OR (SELECT true FROM pgqueue.edge WHERE child_id = id
                AND state @edge_states(new, pending, ordered, broken, missing) LIMIT 1)
        THEN 'pending' ELSE 'available'
    END
FROM pgqueue.history WHERE id @in(:ids)
RETURNING state, queue, priority, grp, kind, run_at, id

-- name: job_to_update
SELECT
    id, state, queue, kind, grp, attempt, args,
    (SELECT true FROM pgqueue.note WHERE job_id = job.id AND topic = 'step' LIMIT 1),
    unique_key IS NOT NULL, (SELECT basis FROM pgqueue.unique_key WHERE key = job.unique_key)
FROM (
    SELECT id, state, queue, kind, grp, attempt, args, unique_key FROM pgqueue.job WHERE id = :id
    UNION ALL
    SELECT id, state, queue, kind, grp, attempt, args, unique_key FROM pgqueue.history WHERE id = :id
) AS job

-- name: update_job
-- A pending job stays pending, whatever its new time. New args may be readable, so they clear
-- unreadable_since.
UPDATE pgqueue.job
SET args = coalesce(:args, args), queue = coalesce(:queue, queue), priority = coalesce(:priority, priority),
    max_attempts = coalesce(:max_attempts, max_attempts),
    max_attempts_unset = CASE WHEN CAST(:max_attempts AS integer) IS NULL THEN max_attempts_unset END,
    tags = CASE WHEN :has_tags THEN :tags ELSE tags END, meta = CASE WHEN :has_meta THEN :meta ELSE meta END,
    run_at = coalesce(:run_at, pgqueue.now() + :delay, run_at),
    state = CASE
        WHEN state = 'pending' OR coalesce(:run_at, pgqueue.now() + :delay) IS NULL THEN state
        WHEN coalesce(:run_at, pgqueue.now() + :delay) <= pgqueue.now() THEN 'available'
        WHEN state = 'available' THEN 'scheduled'
        ELSE state
    END,
    unreadable_since = CASE WHEN CAST(:args AS text) IS NULL THEN unreadable_since END
WHERE id = :id
RETURNING state, queue, priority, grp, kind, run_at

-- name: unmark_args_erased
DELETE FROM pgqueue.note WHERE job_id = :id AND topic = 'erased'

-- name: update_history
UPDATE pgqueue.history
SET args = coalesce(:args, args), queue = coalesce(:queue, queue), priority = coalesce(:priority, priority),
    max_attempts = coalesce(:max_attempts, max_attempts),
    max_attempts_unset = CASE WHEN CAST(:max_attempts AS integer) IS NULL THEN max_attempts_unset END,
    tags = CASE WHEN :has_tags THEN :tags ELSE tags END, meta = CASE WHEN :has_meta THEN :meta ELSE meta END,
    run_at = coalesce(:run_at, pgqueue.now() + :delay, run_at)
WHERE id = :id
