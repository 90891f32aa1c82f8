-- One index probe for each lane, from a remembered position: under a held snapshot the entries
-- before it cannot be removed, and walking them at every claim is what brings such queues down.
UPDATE pgqueue.job AS job
SET state = 'running', worker_id = :worker, claim = :claim, attempt = attempt + 1,
    started_at = (SELECT pgqueue.now())
FROM (
    SELECT next.ctid, take.n, sum(next.size) OVER (ROWS UNBOUNDED PRECEDING) - next.size AS bytes
    FROM unnest(
        CAST(:queues AS text[]), CAST(:priorities AS integer[]), CAST(:groups AS text[]),
        CAST(:kinds AS text[]), CAST(:run_ats AS bigint[]), CAST(:ids AS bigint[]),
        CAST(:counts AS integer[])
    ) WITH ORDINALITY AS take (queue, priority, grp, kind, run_at, id, jobs, n),
    LATERAL (
        SELECT ctid, octet_length(args) + coalesce(octet_length(meta), 0) AS size FROM pgqueue.job
        WHERE state = 'available' AND queue = take.queue AND priority = take.priority
            AND grp = take.grp AND kind = take.kind AND (run_at, id) >= (take.run_at, take.id)
            AND run_at <= (SELECT pgqueue.now())
        ORDER BY run_at, id LIMIT take.jobs
        FOR UPDATE SKIP LOCKED
    ) AS next
    WHERE (SELECT counter = :rules FROM pgqueue.gate WHERE scope = 'rules' AND name = '2')
        AND (SELECT NOT lost FROM pgqueue.worker WHERE id = :worker)
) AS picked
WHERE job.ctid = picked.ctid AND picked.bytes < :max_bytes
RETURNING
    run_at, id, picked.n::integer - 1, attempt, max_attempts, args, crashes, first_due_at, tags,
    meta, workflow_id
