DELETE FROM pgqueue.timing WHERE id @in_query(
    SELECT id FROM pgqueue.timing WHERE id <= (
        SELECT max(id) FROM (
            SELECT id, sum(@bytes(body)) OVER (ORDER BY id) - @bytes(body) AS bytes_before
            FROM pgqueue.timing ORDER BY id LIMIT :limit
        ) AS oldest
        WHERE bytes_before < :bytes
    )
    @for(UPDATE SKIP LOCKED)
)
RETURNING at, body
