-- Skips from lane to lane, so its cost does not depend on how many jobs they hold.
-- Each queue's walk begins at a made-up lane, numbered 0.
WITH RECURSIVE queues (name) AS (
    SELECT (SELECT queue FROM pgqueue.job WHERE state = 'available' ORDER BY queue LIMIT 1)
    UNION ALL
    SELECT (
        SELECT queue FROM pgqueue.job WHERE state = 'available' AND queue > queues.name
        ORDER BY queue LIMIT 1
    )
    FROM queues WHERE name IS NOT NULL
), lane (n, queue, priority, grp, kind) AS (
    SELECT
        0, name, coalesce((resume ->> 1)::bigint, 2147483648),
        coalesce(resume ->> 2, '') COLLATE "C", coalesce(resume ->> 3, '') COLLATE "C"
    FROM queues, LATERAL (SELECT CAST(:resume AS jsonb) -> name AS resume) AS given
    WHERE name IS NOT NULL AND coalesce(name = ANY(:queues), true)
    UNION ALL
    SELECT n + 1, lane.queue, next.priority, next.grp, next.kind
    FROM lane, LATERAL (
        SELECT priority::bigint, grp, kind FROM pgqueue.job
        WHERE state = 'available' AND queue = lane.queue
            AND (priority, grp, kind) < (lane.priority, lane.grp, lane.kind)
        ORDER BY job.priority DESC, grp DESC, kind DESC LIMIT 1
    ) AS next
    WHERE n < :limit
)
SELECT queue, priority, grp, kind, head.position[1], head.position[2], head.size
FROM lane, LATERAL (
    SELECT min(ARRAY[run_at, id]) AS position, count(*) AS size
    FROM (
        SELECT run_at, id FROM pgqueue.job
        WHERE state = 'available' AND queue = lane.queue AND priority = lane.priority
            AND grp = lane.grp AND kind = lane.kind
        ORDER BY run_at, id LIMIT :many
    ) AS first
) AS head
WHERE n > 0
