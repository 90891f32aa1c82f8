-- A page of each track's lanes, with each lane's first job and its size up to :few. A track with no
-- kind is read from the index across kinds. Each walk begins at a made-up lane, numbered 0.
WITH RECURSIVE lane (track, n, queue, kind, priority, grp) AS (
    SELECT track, 0, queue, kind, priority, grp COLLATE "C"
    FROM (
        SELECT * FROM json_to_recordset(:rows) AS page (track integer, queue text, kind text, priority bigint, grp text)
        LIMIT :pages  -- for the planner's estimate, as in survey
    ) AS page
    UNION ALL
    SELECT track, n + 1, lane.queue, lane.kind, next.*
    FROM lane, LATERAL (
        (
            SELECT priority::bigint, grp FROM pgqueue.job
            WHERE lane.kind IS NULL AND state = 'available' AND queue = lane.queue
                AND (priority, grp) < (lane.priority, lane.grp)
            ORDER BY job.priority DESC, grp DESC LIMIT 1
        ) UNION ALL (
            SELECT priority::bigint, grp FROM pgqueue.job
            WHERE lane.kind IS NOT NULL AND state <> 'running' AND state = (SELECT 'available')
                AND queue = lane.queue AND kind = lane.kind AND (priority, grp) < (lane.priority, lane.grp)
            ORDER BY job.priority DESC, grp DESC LIMIT 1
        )
    ) AS next
    WHERE n < :limit
)
SELECT track, priority, grp, head.position[1], head.position[2], head.size
FROM lane, LATERAL (
    SELECT min(ARRAY[run_at, id]) AS position, count(*) AS size
    FROM (
        (
            SELECT run_at, id FROM pgqueue.job
            WHERE lane.kind IS NULL AND state = 'available' AND queue = lane.queue
                AND priority = lane.priority AND grp = lane.grp AND CAST(:kinds AS jsonb) ? kind
            ORDER BY run_at, id LIMIT :few
        ) UNION ALL (
            SELECT run_at, id FROM pgqueue.job
            WHERE lane.kind IS NOT NULL AND state <> 'running' AND state = (SELECT 'available')
                AND queue = lane.queue AND kind = lane.kind AND priority = lane.priority AND grp = lane.grp
            ORDER BY run_at, id LIMIT :few
        )
    ) AS first
) AS head
WHERE n > 0
