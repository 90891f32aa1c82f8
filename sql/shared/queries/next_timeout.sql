SELECT due_at - pgqueue.now() FROM pgqueue.signal_wait
WHERE due_at <= pgqueue.now() + :within AND (
    SELECT true FROM pgqueue.job
    WHERE id @probe(job_id) AND (:any_queue OR queue || '' @in(:queues)) AND (:any_kind OR kind || '' @in(:kinds))
    ORDER BY id
)
ORDER BY due_at LIMIT 1
