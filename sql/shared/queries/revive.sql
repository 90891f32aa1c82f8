-- Always watched, since a child may have found it dead without flagging it. It loses its expiry.
INSERT INTO pgqueue.job (
    id, created_at, run_at, priority, attempt, max_attempts, crashes, watched, state, queue, grp, kind,
    worker_id, claim, started_at, first_due_at, args, tags, meta, errors, unique_key, sequence,
    workflow_id, name, awaits, parent_id, snoozes
)
SELECT
    id, created_at, pgqueue.now(), priority, attempt,
    CASE WHEN max_attempts > attempt THEN max_attempts ELSE attempt + 1 END, 0, true,
    CASE
        WHEN sequence IS NOT NULL OR awaits IS NOT NULL
            OR (SELECT true FROM pgqueue.edge WHERE child_id = id AND state < 'satisfied' LIMIT 1)
        THEN 'pending' ELSE 'available'
    END,
    queue, grp, kind, NULL, NULL, started_at, coalesce(first_due_at, run_at), args, tags, meta, errors,
    unique_key, sequence, workflow_id, name, awaits, parent_id, snoozes
FROM pgqueue.history WHERE id @in(:ids)
RETURNING state, queue, priority, grp, kind, run_at, id
