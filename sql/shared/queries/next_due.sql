SELECT run_at - pgqueue.now() FROM pgqueue.job @index(pgqueue.job_timer)
WHERE state IN ('scheduled', 'retryable') AND run_at <= pgqueue.now() + :within
    AND (:any_queue OR queue @in(:queues)) AND (:any_kind OR kind @in(:kinds))
    AND (:unreadable OR unreadable_since IS NULL)
    AND queue NOT IN (
        SELECT name FROM pgqueue.rule
        WHERE topic = 'pause' AND coalesce(
            CASE WHEN topic = 'pause' THEN CAST(nullif(value, '') AS bigint) END > pgqueue.now() + :within, true
        )
    )
ORDER BY run_at LIMIT 1
