-- Releases those whose parents have all completed. A callback, or a job of a sequence, also needs
-- its turn. A job is due from now on, so that its wait does not count the time that it was pending.
UPDATE pgqueue.job
SET state = CASE WHEN run_at > (SELECT pgqueue.now()) THEN 'scheduled' ELSE 'available' END,
    run_at = CASE WHEN run_at > (SELECT pgqueue.now()) THEN run_at ELSE (SELECT pgqueue.now()) END,
    expires_at = coalesce(
        expires_after + CASE WHEN run_at > (SELECT pgqueue.now()) THEN run_at ELSE (SELECT pgqueue.now()) END,
        expires_at
    ),
    expires_after = NULL
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.job
    WHERE id @in(:ids) AND state || '' = 'pending' AND wait IS NULL
        AND (:in_turn OR coalesce(sequence, awaits) IS NULL)
        AND (
            SELECT true FROM pgqueue.edge WHERE child_id = id AND state < 'satisfied'
            ORDER BY state DESC LIMIT 1
        ) IS NULL
    ORDER BY id @for(UPDATE SKIP LOCKED)
)
RETURNING state, queue, priority, grp, kind, run_at, id
