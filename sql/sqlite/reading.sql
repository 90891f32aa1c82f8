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

-- name: demand
-- PostgreSQL's function of this name, in migration 3, explains each part. Each row of `lane` has the
-- jobs that were counted before it, and the last has no queue.
WITH RECURSIVE wanted (pattern, prefix) AS MATERIALIZED (
    SELECT replace(replace(value, '[', '[[]'), '?', '[?]'), substr(value, 1, instr(value || '*', '*') - 1)
    FROM json_each(:queues)
), hold (name, width) AS NOT MATERIALIZED (
    SELECT name, length(name) - length(replace(name, char(10), '')) FROM pgqueue.rule
    WHERE topic = 'pause' AND (value = '' OR CAST(value AS INTEGER) > pgqueue.now())
), timer AS MATERIALIZED (
    SELECT queue, kind, grp FROM pgqueue.job INDEXED BY pgqueue.job_timer
    WHERE state IN ('scheduled', 'retryable') AND run_at <= pgqueue.now() ORDER BY run_at LIMIT :cap + 1
), lane (jobs, skips_left, queue, kind, priority, grp, hold) AS (
    SELECT (
        SELECT count(*) FROM (
            SELECT queue FROM pgqueue.job WHERE state = 'running'
            UNION ALL
            SELECT queue FROM timer WHERE NOT EXISTS (SELECT 1 FROM hold WHERE name IN (
                timer.queue, char(10) || timer.kind, timer.queue || char(10) || timer.kind,
                char(10, 10) || timer.grp, timer.queue || char(10, 10) || timer.grp,
                char(10) || timer.kind || char(10) || timer.grp, timer.queue || char(10) || timer.kind || char(10) || timer.grp
            ))
        )
        WHERE EXISTS (SELECT 1 FROM wanted WHERE queue GLOB pattern)
    ), 1001, '', '', 0, '', 2
    UNION ALL
    SELECT
        jobs + CASE WHEN hold IS NOT NULL THEN 0 ELSE (
            SELECT count(*) FROM (
                SELECT 1 FROM pgqueue.job INDEXED BY pgqueue.job_lane
                WHERE state = 'available' AND queue = lane.queue AND kind = lane.kind
                    AND priority = lane.priority AND grp = lane.grp
                LIMIT :cap
            )
        ) END,
        skips_left - (hold IS NOT NULL), next.queue, next.kind, next.priority, next.grp,
        CASE WHEN NOT EXISTS (SELECT 1 FROM wanted WHERE next.queue GLOB pattern) THEN 0 ELSE (
            SELECT min(width) FROM hold WHERE name IN (
                next.queue, char(10) || next.kind, next.queue || char(10) || next.kind,
                char(10, 10) || next.grp, next.queue || char(10, 10) || next.grp,
                char(10) || next.kind || char(10) || next.grp, next.queue || char(10) || next.kind || char(10) || next.grp
            )
        ) END
    FROM lane LEFT JOIN pgqueue.job AS next ON next.id = (
        SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_lane
        WHERE state = 'available' AND (queue, kind, priority, grp, run_at) > (
            CASE hold WHEN 0 THEN (
                SELECT min(max(prefix, lane.queue || char(1))) FROM wanted
                WHERE prefix > lane.queue OR instr(lane.queue, prefix) = 1
            ) ELSE lane.queue END,
            CASE hold WHEN 0 THEN '' WHEN 1 THEN lane.kind || char(1) ELSE lane.kind END,
            +lane.priority, +lane.grp, 9223372036854775807
        )
        ORDER BY queue, kind, priority, grp, run_at LIMIT 1
    )
    WHERE lane.queue IS NOT NULL AND jobs < :cap AND skips_left > 0
)
SELECT CASE
    WHEN max(jobs) > 0 OR min(skips_left) = 0 THEN min(max(max(jobs), 1), :cap)
    WHEN EXISTS (SELECT 1 FROM pgqueue.worker WHERE NOT lost AND expires_at >= pgqueue.now()) THEN
        EXISTS (SELECT 1 FROM pgqueue.schedule WHERE next_at IS NULL AND NOT paused AND declared_next_at <= pgqueue.now() - 5000000)
    ELSE
        EXISTS (SELECT 1 FROM pgqueue.schedule WHERE next_at IS NULL AND NOT paused AND declared_next_at <= pgqueue.now())
        OR EXISTS (SELECT 1 FROM pgqueue.schedule WHERE next_at <= pgqueue.now() AND NOT paused)
        OR EXISTS (SELECT 1 FROM pgqueue.settler_inbox)
        OR EXISTS (SELECT 1 FROM pgqueue.signal_wait WHERE due_at <= pgqueue.now())
        OR EXISTS (SELECT 1 FROM pgqueue.job WHERE expires_at <= pgqueue.now() AND state || '' <> 'running')
        OR (SELECT count(*) FROM timer) > :cap
END
FROM lane

-- name: dead_letters
-- For each error among the newest dead jobs of each cell: how many have it, and the latest of them.
SELECT kind, error, count(*), max(finished_at), latest_id FROM (
    SELECT cell.kind, coalesce(error, '') AS error, finished_at,
        first_value(id) OVER (PARTITION BY cell.kind, error ORDER BY finished_at DESC, id DESC) AS latest_id
    FROM @rows(cell, queue text, kind text) CROSS JOIN pgqueue.history ON id IN (
        SELECT id FROM pgqueue.history WHERE state = 'dead' AND queue = cell.queue AND kind = cell.kind
        ORDER BY id DESC LIMIT :limit
    )
)
GROUP BY kind, error
