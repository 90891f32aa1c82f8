-- As on PostgreSQL. SQLite seeks a row value inclusively and then filters, so naming run_at too is
-- what makes it skip a lane. A plus keeps the value's affinity from spoiling the seek.
WITH RECURSIVE lane (track, n, queue, kind, priority, grp) AS (
    SELECT
        json_extract(value, '$.track'), 0, json_extract(value, '$.queue'), json_extract(value, '$.kind'),
        json_extract(value, '$.priority'), json_extract(value, '$.grp')
    FROM json_each(:rows)
    UNION ALL
    SELECT track, n + 1, lane.queue, lane.kind, next.priority, next.grp
    FROM lane CROSS JOIN pgqueue.job AS next
    WHERE n < :limit AND next.id = CASE WHEN lane.kind IS NULL THEN (
        SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_turn
        WHERE state = 'available' AND queue = lane.queue
            AND (priority, grp, run_at) < (+lane.priority, +lane.grp, -9223372036854775807)
        ORDER BY priority DESC, grp DESC LIMIT 1
    ) ELSE (
        SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_lane
        WHERE state = 'available' AND queue = lane.queue AND kind = lane.kind
            AND (priority, grp, run_at) < (+lane.priority, +lane.grp, -9223372036854775807)
        ORDER BY priority DESC, grp DESC LIMIT 1
    ) END
), head (track, priority, grp, ids) AS MATERIALIZED (
    SELECT track, priority, grp, CASE WHEN lane.kind IS NULL THEN (
        SELECT json_group_array(id) FROM (
            SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_turn
            WHERE state = 'available' AND queue = lane.queue AND priority = lane.priority AND grp = lane.grp
                AND kind IN (SELECT key FROM json_each(:kinds))
            ORDER BY run_at, id LIMIT :few
        )
    ) ELSE (
        SELECT json_group_array(id) FROM (
            SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_lane
            WHERE state = 'available' AND queue = lane.queue AND kind = lane.kind
                AND priority = lane.priority AND grp = lane.grp
            ORDER BY run_at, id LIMIT :few
        )
    ) END
    FROM lane WHERE n > 0
)
SELECT track, head.priority, head.grp, first.run_at, first.id, json_array_length(ids)
FROM head LEFT JOIN pgqueue.job AS first ON first.id = json_extract(ids, '$[0]')
