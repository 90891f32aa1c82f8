UPDATE pgqueue.job SET state = 'available'
WHERE id IN (
    SELECT due.id FROM json_each(:rows) AS given CROSS JOIN pgqueue.job AS due
    WHERE due.id IN (
        SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_timer_kind
        WHERE state IN ('scheduled', 'retryable') AND queue = json_extract(given.value, '$.queue')
            AND kind = json_extract(given.value, '$.kind') AND run_at <= pgqueue.now()
        ORDER BY run_at LIMIT :each
    )
)
RETURNING state, queue, priority, grp, kind, run_at
