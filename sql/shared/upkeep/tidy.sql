-- name: take_tally
DELETE FROM pgqueue.tally
WHERE @row_id @in_query(SELECT @row_id FROM pgqueue.tally LIMIT :limit @for(UPDATE SKIP LOCKED))
RETURNING at / 60000000 * 60000000, state, queue, kind, kept, ended, waited

-- name: add_totals
INSERT INTO pgqueue.total AS total (state, queue, kind, kept)
SELECT state, queue, kind, kept
FROM @rows(cell, state text, queue text, kind text, kept bigint)
WHERE true
ON CONFLICT (state, queue, kind) DO UPDATE SET kept = total.kept + excluded.kept

-- name: add_activity
-- Counts of ended runs add up. The backlog, under the state 'available', keeps its highest sample.
INSERT INTO pgqueue.activity AS activity (minute, queue, state, jobs, waited)
SELECT coalesce(minute, pgqueue.now() / 60000000 * 60000000), queue, state, jobs, waited
FROM @rows(cell, minute bigint, queue text, state text, jobs bigint, waited bigint)
WHERE true
ON CONFLICT (minute, queue, state) DO UPDATE SET
    jobs = CASE
        WHEN activity.state <> 'available' THEN activity.jobs + excluded.jobs
        WHEN excluded.jobs > activity.jobs THEN excluded.jobs
        ELSE activity.jobs
    END,
    waited = activity.waited + excluded.waited

-- name: expire_totals
DELETE FROM pgqueue.total WHERE kept = 0

-- name: expire_activity
-- Charts go back a day.
DELETE FROM pgqueue.activity WHERE minute < pgqueue.now() - 90000000000

-- name: expire_rescues
-- A job's timeline shows a crash for 30 days.
DELETE FROM pgqueue.rescue WHERE at < pgqueue.now() - 2592000000000

-- name: expire_endings
-- A worker is listed for a day, and kept beyond that for the timelines of its jobs.
DELETE FROM pgqueue.ended_worker AS ended
WHERE ended_at < pgqueue.now() - 86400000000
    AND (SELECT true FROM pgqueue.rescue WHERE worker_id = ended.id LIMIT 1) IS NULL

-- name: expire_orders
DELETE FROM pgqueue.worker_order
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.worker_order
    WHERE (SELECT true FROM pgqueue.worker WHERE id = worker_id) IS NULL @for(UPDATE SKIP LOCKED)
)

-- name: expire_starts
DELETE FROM pgqueue.rate_start
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.rate_start WHERE expires_at <= pgqueue.now() LIMIT :limit @for(UPDATE SKIP LOCKED)
)
RETURNING 1

-- name: lock_expired_keys
SELECT key FROM pgqueue.unique_key
WHERE expires_at <= pgqueue.now() AND (SELECT true FROM pgqueue.job WHERE id = job_id) IS NULL
    AND (SELECT unwinding FROM pgqueue.history WHERE id = job_id) IS NULL
LIMIT :limit @for(UPDATE SKIP LOCKED)

-- name: expire_keys
-- This is a separate statement from the lock, whose snapshot may be too old to show a key's new
-- job.
DELETE FROM pgqueue.unique_key
WHERE key @in(:keys) AND (SELECT true FROM pgqueue.job WHERE id = job_id) IS NULL
    AND (SELECT unwinding FROM pgqueue.history WHERE id = job_id) IS NULL
