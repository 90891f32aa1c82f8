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
