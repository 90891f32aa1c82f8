-- The first jobs of each queue, in the order of the index, which holds every column that is named.
SELECT state, queue, kind, count(*), min(run_at)
FROM unnest(CAST(:queues AS text[])) AS given (name), LATERAL (
    SELECT state, queue, kind, run_at FROM pgqueue.job
    WHERE state <> 'running' AND state = :state AND queue BETWEEN given.name AND given.name
    ORDER BY queue LIMIT :limit
) AS job
GROUP BY state, queue, kind
