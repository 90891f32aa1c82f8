UPDATE pgqueue.job SET state = 'available'
WHERE id @in_query(
    SELECT id FROM pgqueue.job @index(pgqueue.job_timer)
    WHERE state IN ('scheduled', 'retryable') AND run_at <= pgqueue.now()
    ORDER BY run_at LIMIT :limit @for(UPDATE SKIP LOCKED)
)
RETURNING state, queue, priority, grp, kind, run_at
