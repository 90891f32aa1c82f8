-- name: sample_backlog
-- About 500 pages, whatever the size of the table. Neighbouring rows are alike, so a few of each
-- page tell as much as all of them.
WITH size AS (
    SELECT greatest(pg_relation_size('pgqueue.job') / 8192, 1) AS pages
), sample AS (
    SELECT least(100, 100.0 * 500 / pages) AS percent, least(pages / 100 + 1, 8) AS one_in FROM size
)
SELECT
    state, queue, kind, CASE WHEN :by_group THEN grp END,
    (count(*) * (SELECT one_in * 100 / percent FROM sample))::bigint
FROM pgqueue.job TABLESAMPLE SYSTEM ((SELECT percent FROM sample)) REPEATABLE (0)
WHERE mod(hashint8(id), (SELECT one_in FROM sample)) = 0
GROUP BY 1, 2, 3, 4

-- name: lane_heads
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

-- name: newest_cells
-- The places, among these cells, of those that have the newest jobs: one index probe for each.
SELECT place FROM json_to_recordset(:rows) AS cell (place integer, state text, queue text, kind text),
LATERAL (
    SELECT id FROM pgqueue.history
    WHERE state = cell.state AND queue = cell.queue
        AND kind >= cell.kind AND (kind, id) < (cell.kind, :before_id)
    ORDER BY kind DESC, id DESC LIMIT 1
) AS newest
ORDER BY newest.id DESC LIMIT :limit

-- name: demand
SELECT pgqueue.demand(CAST(:queues AS text[]), CAST(:cap AS integer))

-- name: dead_letters
-- For each error among the newest dead jobs of each cell: how many have it, and the latest of them.
SELECT cell.kind, error, jobs, latest[1], latest[2] FROM @rows(cell, queue text, kind text),
LATERAL (
    SELECT error, count(*) AS jobs, max(ARRAY[finished_at, id]) AS latest FROM (
        SELECT coalesce(error, '') COLLATE "C" AS error, finished_at, id FROM pgqueue.history
        WHERE state = 'dead' AND queue = cell.queue AND kind >= cell.kind AND (kind, id) < (cell.kind, 9223372036854775807)
        ORDER BY kind DESC, id DESC LIMIT :limit
    ) AS newest
    GROUP BY error
) AS errors
