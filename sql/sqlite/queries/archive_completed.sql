INSERT INTO pgqueue.history (
    id, created_at, run_at, priority, attempt, max_attempts, crashes, watched, state, queue, grp, kind,
    worker_id, claim, started_at, first_due_at, args, tags, meta, errors, unique_key, sequence,
    workflow_id, name, awaits, expires_at, parent_id, snoozes, finished_at
)
SELECT
    id, created_at, run_at, priority, attempt, max_attempts, 0, watched, 'completed', queue, grp,
    kind, worker_id, claim, started_at, first_due_at, args, tags, meta, errors, unique_key,
    sequence, workflow_id, name, awaits, expires_at, parent_id, snoozes, pgqueue.now()
FROM pgqueue.job WHERE id @in(:ids)
