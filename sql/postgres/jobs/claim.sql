-- name: survey
-- The queues that have available jobs, and the kinds of each. It skips from one to the next, so its
-- cost does not depend on how many jobs or groups they hold. It goes backwards, since the index
-- entries of the jobs that have been claimed come first. The limits keep the planner's estimate of
-- its cost low: on a caller's connection, a high one would have it compiled at every call.
WITH RECURSIVE queues (name, first) AS (
    SELECT (
        SELECT queue FROM pgqueue.job
        WHERE state <> 'running' AND state = (SELECT 'available') AND queue >= span.first AND queue < span.below
        ORDER BY queue DESC LIMIT 1
    ), first
    FROM (SELECT * FROM json_to_recordset(:rows) AS span (first text, below text) LIMIT :spans) AS span
    UNION ALL
    SELECT (
        SELECT queue FROM pgqueue.job
        WHERE state <> 'running' AND state = (SELECT 'available') AND queue >= first AND queue < queues.name
        ORDER BY queue DESC LIMIT 1
    ), first
    FROM queues WHERE name IS NOT NULL
), kinds (queue, first, kind, priority) AS (
    SELECT name, first, last.*
    FROM (SELECT * FROM queues WHERE name IS NOT NULL LIMIT (SELECT CAST(:limit AS integer))) AS page, LATERAL (
        SELECT kind, priority FROM pgqueue.job
        WHERE state <> 'running' AND state = (SELECT 'available') AND queue = page.name
        ORDER BY kind DESC, priority DESC LIMIT 1
    ) AS last
    UNION ALL
    SELECT queue, first, next.*
    FROM kinds, LATERAL (
        SELECT kind, priority FROM pgqueue.job
        WHERE state <> 'running' AND state = (SELECT 'available') AND queue = kinds.queue AND kind < kinds.kind
        ORDER BY kind DESC, priority DESC LIMIT 1
    ) AS next
)
SELECT first, queue, kind, priority, CASE WHEN CAST(:kinds AS jsonb) ? kind THEN 0 ELSE (
    SELECT count(*) FROM (
        SELECT 1 FROM pgqueue.job
        WHERE state <> 'running' AND state = (SELECT 'available') AND queue = kinds.queue AND kind = kinds.kind
        ORDER BY priority DESC, grp DESC LIMIT :few
    ) AS job
) END
FROM kinds

-- name: lanes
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

-- name: peek
-- The first jobs of each take's lane, which claim would consider.
SELECT job.run_at, job.id, take.n::integer - 1
FROM (
    SELECT
        lane ->> 0, lane ->> 1, (lane ->> 2)::integer, lane ->> 3, (lane ->> 4)::bigint,
        (lane ->> 5)::bigint, (lane ->> 6)::integer, n
    FROM jsonb_array_elements(CAST(:takes AS jsonb)) WITH ORDINALITY AS given (lane, n)
) AS take (queue, kind, priority, grp, run_at, id, jobs, n),
LATERAL (
    (
        SELECT run_at, id FROM pgqueue.job
        WHERE take.kind = '' AND state = 'available' AND queue = take.queue
            AND priority = take.priority AND grp = take.grp AND (run_at, id) >= (take.run_at, take.id)
            AND CAST(:kinds AS jsonb) ? kind
        ORDER BY run_at, id LIMIT take.jobs
    ) UNION ALL (
        SELECT run_at, id FROM pgqueue.job
        WHERE take.kind <> '' AND state <> 'running' AND state = (SELECT 'available')
            AND queue = take.queue AND kind = take.kind AND priority = take.priority AND grp = take.grp
            AND (run_at, id) >= (take.run_at, take.id)
        ORDER BY run_at, id LIMIT take.jobs
    )
) AS job

-- name: lock_limits
-- The limits that no other worker is claiming under. They stay locked until the commit.
SELECT scope FROM unnest(CAST(:scopes AS text[])) AS scope
WHERE pg_try_advisory_xact_lock(hashtextextended('pgqueue.limit ' || scope, 0))

-- name: claim
-- One index probe for each lane, from a remembered position: under a held snapshot the entries
-- before it cannot be removed, and walking them at every claim is what brings such queues down.
-- A take with no kind is for all of :kinds, and reads the index across kinds.
UPDATE pgqueue.job AS job
SET state = 'running', worker_id = :worker, claim = :claim, attempt = attempt + 1,
    started_at = (SELECT pgqueue.now())
FROM (
    SELECT next.ctid, take.n, sum(next.size) OVER (ROWS UNBOUNDED PRECEDING) - next.size AS bytes
    FROM unnest(
        CAST(:queues AS text[]), CAST(:lane_kinds AS text[]), CAST(:priorities AS integer[]),
        CAST(:groups AS text[]), CAST(:run_ats AS bigint[]), CAST(:ids AS bigint[]), CAST(:counts AS integer[])
    ) WITH ORDINALITY AS take (queue, kind, priority, grp, run_at, id, jobs, n),
    LATERAL (
        SELECT * FROM (
            SELECT ctid, octet_length(args) + coalesce(octet_length(meta), 0) AS size FROM pgqueue.job
            WHERE take.kind = '' AND state = 'available' AND queue = take.queue
                AND priority = take.priority AND grp = take.grp AND (run_at, id) >= (take.run_at, take.id)
                AND run_at <= (SELECT pgqueue.now()) AND CAST(:kinds AS jsonb) ? kind
            ORDER BY run_at, id LIMIT take.jobs FOR UPDATE SKIP LOCKED
        ) AS of_any_kind
        UNION ALL
        SELECT * FROM (
            SELECT ctid, octet_length(args) + coalesce(octet_length(meta), 0) AS size FROM pgqueue.job
            WHERE take.kind <> '' AND state <> 'running' AND state = (SELECT 'available')
                AND queue = take.queue AND kind = take.kind AND priority = take.priority AND grp = take.grp
                AND (run_at, id) >= (take.run_at, take.id) AND run_at <= (SELECT pgqueue.now())
            ORDER BY run_at, id LIMIT take.jobs FOR UPDATE SKIP LOCKED
        ) AS of_one_kind
    ) AS next
    WHERE (SELECT counter = :rules FROM pgqueue.gate WHERE scope = 'rules' AND name = '2')
        AND (SELECT NOT lost FROM pgqueue.worker WHERE id = :worker)
) AS picked
WHERE job.ctid = picked.ctid AND picked.bytes < :max_bytes
RETURNING
    run_at, id, picked.n::integer - 1, attempt, max_attempts, args, crashes, first_due_at, tags,
    meta, workflow_id, expires_at, kind
