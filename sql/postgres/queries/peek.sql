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
