-- A range on the kind keeps it in the order, which then only job_timer_kind can give.
UPDATE pgqueue.job SET state = 'available'
WHERE id = ANY(ARRAY(
    SELECT due.id FROM json_to_recordset(:rows) AS given (queue text, kind text), LATERAL (
        SELECT id FROM pgqueue.job
        WHERE state IN ('scheduled', 'retryable') AND queue = given.queue
            AND kind BETWEEN given.kind AND given.kind AND run_at <= pgqueue.now()
        ORDER BY kind, run_at LIMIT :each FOR UPDATE SKIP LOCKED
    ) AS due
))
RETURNING state, queue, priority, grp, kind, run_at
