-- name: timer_kinds
-- The next queues and kinds that have timers, and whether any is due: one index probe for each.
-- SQLite seeks a row value inclusively and then filters. Naming run_at too makes it skip the kind.
WITH RECURSIVE head (n, queue, kind, run_at) AS (
    SELECT 0, :queue, :kind, 0
    UNION ALL
    SELECT n + 1, next.queue, next.kind, next.run_at
    FROM head CROSS JOIN pgqueue.job AS next
    WHERE n < :limit AND next.id = (
        SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_timer_kind
        WHERE state IN ('scheduled', 'retryable')
            AND (queue, kind, run_at) > (+head.queue, +head.kind, 9223372036854775807)
        ORDER BY queue, kind, run_at LIMIT 1
    )
)
SELECT queue, kind, run_at <= pgqueue.now() FROM head WHERE n > 0

-- name: promote_kinds
UPDATE pgqueue.job SET state = 'available'
WHERE id IN (
    SELECT due.id FROM json_each(:rows) AS given CROSS JOIN pgqueue.job AS due
    WHERE due.id IN (
        SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_timer_kind
        WHERE state IN ('scheduled', 'retryable') AND queue = json_extract(given.value, '$.queue')
            AND kind = json_extract(given.value, '$.kind') AND run_at <= pgqueue.now()
        ORDER BY run_at LIMIT :each
    )
)
RETURNING state, queue, priority, grp, kind, run_at
