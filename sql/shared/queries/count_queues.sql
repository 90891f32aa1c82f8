-- The next jobs in the order of the index, which holds every column that is named.
SELECT state, queue, kind, count(*), min(run_at)
FROM (
    SELECT state, queue, kind, run_at FROM pgqueue.job
    WHERE state <> 'running' AND state = :state AND queue > :after
    ORDER BY queue, kind LIMIT :limit
) AS job
GROUP BY state, queue, kind ORDER BY queue
