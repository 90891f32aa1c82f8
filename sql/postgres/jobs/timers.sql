-- name: timer_kinds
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

-- name: promote_kinds
-- A range on the kind keeps it in the order, which then only job_timer_kind can give.
UPDATE pgqueue.job SET state = 'available'
WHERE id = ANY(ARRAY(
    SELECT due.id FROM json_to_recordset(:rows) AS given (queue text, kind text), LATERAL (
        SELECT id FROM pgqueue.job
        WHERE state IN ('scheduled', 'retryable') AND queue = given.queue
            AND kind BETWEEN given.kind AND given.kind AND run_at <= pgqueue.now()
        ORDER BY kind, run_at LIMIT :each FOR UPDATE SKIP LOCKED
    ) AS due
))
RETURNING state, queue, priority, grp, kind, run_at
