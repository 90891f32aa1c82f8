-- name: hooked_kinds
SELECT kind, hooked FROM pgqueue.hooked_kind WHERE kind @in(:kinds)

-- name: declare_hooks
INSERT INTO pgqueue.hooked_kind (kind, hooked)
SELECT kind, hooked FROM @rows(declared, kind text, hooked boolean) WHERE true
ON CONFLICT (kind) DO UPDATE SET hooked = excluded.hooked

-- name: record_failures
INSERT INTO pgqueue.failure (
    hook_id, job_id, cancelled, attempt, max_attempts, crashes, snoozes, worker_id, run_at, started_at,
    expires_at, finished_at
)
SELECT
    hook, id, state = 'cancelled', attempt, max_attempts, crashes, snoozes, worker_id, run_at, started_at,
    expires_at, finished_at
FROM @rows(given, hook bigint, failed bigint), pgqueue.history AS job WHERE @join(job.id, given.failed)

-- name: insert_hooks
-- The args are copied as they are stored, so this needs no key. With first_due_at, the triggers of
-- `keys require` know plain ones for a copy. A watched job is never removed without its other rows.
INSERT INTO pgqueue.job (
    id, state, kind, name, queue, grp, priority, args, tags, meta, run_at, first_due_at, max_attempts, watched
)
SELECT
    hook, 'available', kind || CAST(:suffix AS text), 'on_failure of job ' || id, queue, grp, priority, args,
    tags, meta, pgqueue.now(), pgqueue.now(), CAST(:max_attempts AS integer), true
FROM @rows(given, hook bigint, failed bigint), pgqueue.history AS job WHERE @join(job.id, given.failed)
RETURNING state, queue, priority, grp, kind, run_at

-- name: hooks_among
SELECT hook_id FROM pgqueue.failure WHERE hook_id @in(:ids) AND coalesce(
    (SELECT true FROM pgqueue.job WHERE id @probe(hook_id) ORDER BY id),
    (SELECT state = 'dead' FROM pgqueue.history WHERE id @probe(hook_id) ORDER BY id)
)

-- name: with_unfinished_hooks
-- One snapshot, so that a hook which is just dying is seen as live or as dead.
SELECT job_id, hook_id FROM pgqueue.failure WHERE job_id @in(:ids) AND coalesce(
    (SELECT true FROM pgqueue.job WHERE id @probe(hook_id) ORDER BY id),
    (SELECT state = 'dead' FROM pgqueue.history WHERE id @probe(hook_id) ORDER BY id)
)

-- name: remove_failures
DELETE FROM pgqueue.failure
WHERE hook_id @in_query(
    SELECT hook_id FROM pgqueue.failure WHERE hook_id @in(:ids)
    UNION ALL
    SELECT hook_id FROM pgqueue.failure WHERE job_id @in(:ids)
)
RETURNING hook_id

-- name: clear_failures
DELETE FROM pgqueue.failure
