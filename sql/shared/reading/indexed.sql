-- name: next_due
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

-- name: next_timeout
SELECT due_at - pgqueue.now() FROM pgqueue.signal_wait
WHERE due_at <= pgqueue.now() + :within AND (
    SELECT true FROM pgqueue.job
    WHERE id @probe(job_id) AND (:any_queue OR queue || '' @in(:queues)) AND (:any_kind OR kind || '' @in(:kinds))
    ORDER BY id
)
ORDER BY due_at LIMIT 1

-- name: cell_ids
SELECT id FROM pgqueue.history
WHERE state = :state AND queue = :queue AND @kind_before(:before_id)
ORDER BY kind DESC, id DESC LIMIT :limit

-- name: cell_ids_with_error
SELECT id FROM pgqueue.history
WHERE state = :state AND queue = :queue AND @kind_before(:before_id)
    AND state <> 'completed' AND error = :error
ORDER BY kind DESC, id DESC LIMIT :limit

-- name: headlines
SELECT id, error FROM pgqueue.history WHERE id @in(:ids) ORDER BY id
