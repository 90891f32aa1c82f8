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

-- name: count_groups
SELECT grp, count(*), min(run_at) FROM pgqueue.job WHERE state = 'available' AND grp <> ''
GROUP BY grp ORDER BY count(*) DESC, grp LIMIT :limit

-- name: running_in_groups
SELECT queue, kind, grp, count(*) FROM pgqueue.job WHERE state = 'running' AND grp || '' <> ''
GROUP BY queue, kind, grp

-- name: count_group
-- Reads no more than the group's oldest jobs, and tells how many those were.
SELECT count(*), count(*) FILTER (WHERE state = 'available'), min(run_at) FILTER (WHERE state = 'available')
FROM (
    SELECT state, run_at FROM pgqueue.job WHERE grp <> '' AND grp = :group ORDER BY id LIMIT :limit
) AS oldest
