-- Of the sorts of call that leave something to unwind, 'undo' is the greatest.
INSERT INTO pgqueue.history (
    id, created_at, run_at, priority, attempt, max_attempts, crashes, watched, state, queue, grp, kind,
    worker_id, claim, started_at, first_due_at, args, tags, meta, errors, unique_key, sequence,
    workflow_id, name, awaits, expires_at, parent_id, snoozes, finished_at, output, error, unwinding
)
SELECT
    id, created_at, run_at, priority, attempt - refund, max_attempts, coalesce(new_crashes, crashes),
    watched, new_state, queue, grp, kind, worker_id, claim, started_at, first_due_at, args, tags, meta,
    coalesce(new_errors, errors), unique_key, sequence, workflow_id, name, awaits,
    expires_at, parent_id, coalesce(snoozes, 0), pgqueue.now(),
    output, error,
    CASE WHEN new_state <> 'completed' THEN (
        SELECT max(sort) FROM pgqueue.note AS note
        WHERE note.job_id = job.id AND topic = 'step' AND sort IN ('call', 'map', 'undo')
    ) END
FROM @rows(outcome,
    job_id bigint, new_state text, refund integer, new_crashes integer, new_errors text,
    output text, error text
), pgqueue.job AS job
WHERE @join(job.id, outcome.job_id)
RETURNING id, unwinding
