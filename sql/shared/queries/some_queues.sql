-- The first few queues with available jobs. It skips from one to the next, with one index probe.
WITH RECURSIVE found (name, place) AS (
    SELECT min(queue), 1 FROM pgqueue.job WHERE state = 'available'
    UNION ALL
    SELECT (SELECT min(queue) FROM pgqueue.job WHERE state = 'available' AND queue > found.name), place + 1
    FROM found WHERE name IS NOT NULL AND place < :limit
)
SELECT name FROM found WHERE name IS NOT NULL
