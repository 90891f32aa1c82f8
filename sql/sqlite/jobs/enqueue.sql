-- name: insert_job
INSERT INTO pgqueue.job (
    id, args, unique_key, kind, queue, priority, grp, max_attempts, tags, meta, sequence,
    workflow_id, name, awaits, parent_id, watched, created_at, run_at, expires_at, expires_after, state
)
VALUES (
    :id, :args, :key, :kind, :queue, :priority, :group, :max_attempts, :tags, :meta, :sequence,
    :workflow_id, :name, :awaits, :parent_id, :workflow_id IS NOT NULL OR :sequence IS NOT NULL,
    :now, coalesce(:run_at, :now + :delay),
    coalesce(:expires_at, CASE WHEN NOT :pending THEN coalesce(:run_at, :now + :delay) + :expires_after END),
    CASE WHEN :pending THEN :expires_after END,
    CASE
        WHEN :pending THEN 'pending'
        WHEN coalesce(:run_at, :now + :delay) > :now THEN 'scheduled'
        ELSE 'available'
    END
)

-- name: reserve_ids
-- It names the table, so that a missing one is an error rather than no row.
UPDATE sqlite_sequence SET seq = seq + :count
WHERE name = 'pgqueue.job' AND NOT EXISTS (SELECT 1 FROM pgqueue.job WHERE 0)
RETURNING seq
