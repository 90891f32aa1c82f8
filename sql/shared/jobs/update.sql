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
-- A pending job still waits for the others. Workers get a fresh try at reading new args.
UPDATE pgqueue.job
SET args = coalesce(:args, args), queue = coalesce(:queue, queue), priority = coalesce(:priority, priority),
    max_attempts = coalesce(:max_attempts, max_attempts),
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

-- name: update_history
UPDATE pgqueue.history
SET args = coalesce(:args, args), queue = coalesce(:queue, queue), priority = coalesce(:priority, priority),
    max_attempts = coalesce(:max_attempts, max_attempts),
    tags = CASE WHEN :has_tags THEN :tags ELSE tags END, meta = CASE WHEN :has_meta THEN :meta ELSE meta END,
    run_at = coalesce(:run_at, pgqueue.now() + :delay, run_at)
WHERE id = :id
