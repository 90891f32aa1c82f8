-- A job that has never started, and waits for no other, keeps a time that its caller may have meant.
UPDATE pgqueue.job
SET run_at = pgqueue.now(),
    created_at = CASE WHEN run_at = created_at THEN pgqueue.now() ELSE created_at END,
    first_due_at = CASE WHEN run_at = created_at THEN first_due_at ELSE coalesce(first_due_at, run_at) END
WHERE id @in_query(
    SELECT id FROM pgqueue.job AS job
    WHERE state = 'available' AND run_at > pgqueue.now() AND (
        created_at > pgqueue.now() OR coalesce(started_at, workflow_id, parent_id) IS NOT NULL
        OR sequence IS NOT NULL OR (SELECT true FROM pgqueue.edge WHERE child_id = job.id LIMIT 1)
    )
    @for(UPDATE SKIP LOCKED)
)
