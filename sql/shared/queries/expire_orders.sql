DELETE FROM pgqueue.worker_order
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.worker_order
    WHERE (SELECT true FROM pgqueue.worker WHERE id = worker_id) IS NULL @for(UPDATE SKIP LOCKED)
)
