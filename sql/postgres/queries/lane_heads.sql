-- The lanes of one queue, and when the first job of each is due: one index probe for each.
WITH RECURSIVE lane (n, priority, grp, kind, run_at) AS (
    SELECT 0, -2147483648, '' COLLATE "C", '' COLLATE "C", 0::bigint
    UNION ALL
    SELECT n + 1, next.* FROM lane, LATERAL (
        SELECT priority, grp, kind, run_at FROM pgqueue.job
        WHERE state <> 'running' AND state = :state AND queue = :queue
            AND (kind, priority, grp) > (lane.kind, lane.priority, lane.grp)
        ORDER BY kind, priority, grp, run_at LIMIT 1
    ) AS next
    WHERE n < :limit
)
SELECT priority, grp, kind, run_at FROM lane WHERE n > 0
