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
