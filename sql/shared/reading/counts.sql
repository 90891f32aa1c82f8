-- name: queues
-- The first queues with jobs in one waiting state. It skips from one to the next, with one index probe.
WITH RECURSIVE queues (name, place) AS (
    SELECT (
        SELECT queue FROM pgqueue.job WHERE state <> 'running' AND state = :state
        ORDER BY queue LIMIT 1
    ), 1
    UNION ALL
    SELECT (
        SELECT queue FROM pgqueue.job WHERE state <> 'running' AND state = :state AND queue > queues.name
        ORDER BY queue LIMIT 1
    ), place + 1
    FROM queues WHERE name IS NOT NULL AND place < :limit
)
SELECT name FROM queues WHERE name IS NOT NULL

-- name: backlog_exceeds
SELECT 1 FROM pgqueue.job LIMIT 1 OFFSET :jobs

-- name: count_backlog
-- From the two indexes: the table keeps the size of its largest backlog, even once it is empty.
SELECT state, queue, kind, count(*), min(run_at) FROM pgqueue.job WHERE state <> 'running'
GROUP BY state, queue, kind
UNION ALL
SELECT state, queue, kind, count(*), min(run_at) FROM pgqueue.job WHERE state = 'running'
GROUP BY state, queue, kind

-- name: count_running
SELECT state, queue, kind, count(*), min(run_at) FROM pgqueue.job WHERE state = 'running'
GROUP BY state, queue, kind

-- name: activity
SELECT minute, state, CAST(sum(jobs) AS bigint), CAST(sum(waited) AS bigint)
FROM (
    SELECT minute, queue, state, jobs, waited FROM pgqueue.activity WHERE minute >= :since
    UNION ALL
    SELECT at / 60000000 * 60000000, queue, state, ended, waited FROM pgqueue.tally WHERE at >= :since
) AS cell
WHERE coalesce(queue = :queue, true)
GROUP BY minute, state

-- name: add_activity
-- The backlog is a level, not a flow, so its last sample stands.
INSERT INTO pgqueue.activity AS activity (minute, queue, state, jobs, waited)
SELECT coalesce(minute, pgqueue.now() / 60000000 * 60000000), queue, state, jobs, waited
FROM @rows(cell, minute bigint, queue text, state text, jobs bigint, waited bigint)
WHERE true
ON CONFLICT (minute, queue, state) DO UPDATE SET
    jobs = excluded.jobs + CASE activity.state WHEN 'available' THEN 0 ELSE activity.jobs END,
    waited = activity.waited + excluded.waited

-- name: take_tally
DELETE FROM pgqueue.tally
WHERE @row_id @in_query(SELECT @row_id FROM pgqueue.tally LIMIT :limit @for(UPDATE SKIP LOCKED))
RETURNING at / 60000000 * 60000000, state, queue, kind, kept, ended, waited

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
-- A statement apart from the lock, whose snapshot may be too old to show a key's new job.
DELETE FROM pgqueue.unique_key
WHERE key @in(:keys) AND (SELECT true FROM pgqueue.job WHERE id = job_id) IS NULL
    AND (SELECT unwinding FROM pgqueue.history WHERE id = job_id) IS NULL

-- name: totals
SELECT state, queue, kind, CAST(sum(kept) AS bigint)
FROM (
    SELECT state, queue, kind, kept FROM pgqueue.total
    UNION ALL
    SELECT state, queue, kind, kept FROM pgqueue.tally
) AS cell
WHERE (:any_queue OR queue @in(:queues)) AND (:any_kind OR kind @in(:kinds))
GROUP BY state, queue, kind HAVING sum(kept) > 0

-- name: count_queues
-- The next jobs in the order of the index, which holds every column that is named.
SELECT state, queue, kind, count(*), min(run_at)
FROM (
    SELECT state, queue, kind, run_at FROM pgqueue.job
    WHERE state <> 'running' AND state = :state AND queue > :after
    ORDER BY queue, kind LIMIT :limit
) AS job
GROUP BY state, queue, kind ORDER BY queue

-- name: add_totals
INSERT INTO pgqueue.total AS total (state, queue, kind, kept)
SELECT state, queue, kind, kept
FROM @rows(cell, state text, queue text, kind text, kept bigint)
WHERE true
ON CONFLICT (state, queue, kind) DO UPDATE SET kept = total.kept + excluded.kept
