-- name: rarest_tag
SELECT value FROM json_each(:tags)
ORDER BY (SELECT count(*) FROM (SELECT 1 FROM pgqueue.tag WHERE tag = value LIMIT :enough)) LIMIT 1

-- name: tags_indexed_to
SELECT coalesce(max(id), 0) FROM pgqueue.tag

-- name: sample_backlog
-- Ids are tried at random, one in each step. A few old jobs would spread the tries over ids that
-- have long gone, so the ids are first cut into stretches, and the thin ones are counted whole.
WITH RECURSIVE span (low, high) AS (
    SELECT (SELECT min(id) FROM pgqueue.job), (SELECT max(id) FROM pgqueue.job)
), cut (low, width) AS (
    SELECT low, (high - low) / 32 + 1 FROM span
    UNION ALL
    SELECT cut.low + width, width FROM cut, span WHERE cut.low + width <= high
), stretch (low, high, dense) AS MATERIALIZED (
    SELECT
        (SELECT min(id) FROM pgqueue.job WHERE id >= low),
        (SELECT max(id) FROM pgqueue.job WHERE id < low + width),
        (SELECT true FROM pgqueue.job WHERE id >= low AND id < low + width LIMIT 1 OFFSET 100)
    FROM cut
), probe (low, high, step) AS (
    SELECT low, high, (SELECT sum(high - low) / 4000 + 1 FROM stretch WHERE dense) FROM stretch WHERE dense
    UNION ALL
    SELECT low + step, high, step FROM probe WHERE low + step <= high
)
SELECT state, queue, kind, CASE WHEN :by_group THEN grp END, sum(jobs) FROM (
    SELECT state, queue, kind, grp, step AS jobs
    FROM probe CROSS JOIN pgqueue.job ON id = low + abs(random() % step) WHERE id <= high
    UNION ALL
    SELECT state, queue, kind, grp, 1
    FROM stretch CROSS JOIN pgqueue.job ON id BETWEEN low AND high WHERE dense IS NULL
)
GROUP BY 1, 2, 3, 4

-- name: lane_heads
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

-- name: newest_cells
-- The places, among these cells, of those that have the newest jobs: one index probe for each.
SELECT place FROM @rows(cell, place integer, state text, queue text, kind text)
ORDER BY (
    SELECT id FROM pgqueue.history
    WHERE state = cell.state AND queue = cell.queue AND kind = cell.kind AND id < :before_id
    ORDER BY id DESC LIMIT 1
) DESC
LIMIT :limit
