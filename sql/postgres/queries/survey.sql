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
