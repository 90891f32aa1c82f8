-- The lanes of one queue, and when the first job of each is due.
-- SQLite seeks a row value inclusively and then filters. Naming run_at too makes it skip the lane.
WITH RECURSIVE lane (n, priority, grp, kind, run_at) AS (
    SELECT 0, -9223372036854775807, '', '', 0
    UNION ALL
    SELECT n + 1, next.priority, next.grp, next.kind, next.run_at
    FROM lane CROSS JOIN pgqueue.job AS next
    WHERE n < :limit AND next.id = (
        SELECT id FROM pgqueue.job
        WHERE state = :state AND queue = :queue
            AND (kind, priority, grp, run_at) > (+lane.kind, +lane.priority, +lane.grp, 9223372036854775807)
        ORDER BY kind, priority, grp, run_at LIMIT 1
    )
)
SELECT priority, grp, kind, run_at FROM lane WHERE n > 0
