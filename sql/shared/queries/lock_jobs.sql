-- Skips a row that an open transaction holds, which would otherwise stall the whole batch.
SELECT
    id, worker_id, claim, state, queue, kind, attempt, errors, watched,
    CASE WHEN awaits IS NULL THEN workflow_id END, sequence, (started_at - run_at) / 1000,
    (SELECT true FROM pgqueue.cancellation WHERE job_id = id), pgqueue.now(), unreadable_since,
    missing_key,
    parent_id, wait, (SELECT erase FROM pgqueue.cancellation WHERE job_id = id)
FROM pgqueue.job WHERE id @in(:ids)
@for(UPDATE SKIP LOCKED)
