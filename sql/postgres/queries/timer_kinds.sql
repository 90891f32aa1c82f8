-- The next queues and kinds that have timers, and whether any is due: one index probe for each.
WITH RECURSIVE head (n, queue, kind, run_at) AS (
    SELECT 0, CAST(:queue AS text) COLLATE "C", CAST(:kind AS text) COLLATE "C", 0::bigint
    UNION ALL
    SELECT n + 1, next.* FROM head, LATERAL (
        SELECT queue, kind, run_at FROM pgqueue.job
        WHERE state IN ('scheduled', 'retryable') AND (queue, kind) > (head.queue, head.kind)
        ORDER BY queue, kind, run_at LIMIT 1
    ) AS next
    WHERE n < :limit
)
SELECT queue, kind, run_at <= pgqueue.now() FROM head WHERE n > 0
