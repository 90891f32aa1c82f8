-- One snapshot, so that a job which is just moving between the tables is seen in one.
-- A value that is too large stays unread, and comes as its start and its size.
-- A newer schema may have more columns.
SELECT
    id, kind, queue, state, priority, attempt, max_attempts, crashes, errors, tags, meta, grp, sequence,
    workflow_id, name, awaits, worker_id, created_at, coalesce(first_due_at, run_at), run_at, started_at,
    CAST(NULL AS bigint), CASE WHEN @bytes(args) <= :max_bytes THEN args ELSE substr(args, 1, CAST(:header AS integer)) END, @bytes(args),
    NULL, CAST(NULL AS integer), (SELECT true FROM pgqueue.cancellation WHERE job_id = id) IS NOT NULL,
    expires_at, snoozes, parent_id
FROM pgqueue.job WHERE id @in(:ids)
UNION ALL
SELECT
    id, kind, queue, state, priority, attempt, max_attempts, crashes, errors, tags, meta, grp, sequence,
    workflow_id, name, awaits, worker_id, created_at, coalesce(first_due_at, run_at), run_at, started_at,
    finished_at, CASE WHEN @bytes(args) <= :max_bytes THEN args ELSE substr(args, 1, CAST(:header AS integer)) END, @bytes(args),
    CASE WHEN @bytes(output) <= :max_bytes THEN output ELSE substr(output, 1, CAST(:header AS integer)) END, @bytes(output), false,
    expires_at, snoozes, parent_id
FROM pgqueue.history WHERE id @in(:ids)
