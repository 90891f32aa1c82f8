DELETE FROM pgqueue.rate_start
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.rate_start WHERE expires_at <= pgqueue.now() LIMIT :limit @for(UPDATE SKIP LOCKED)
)
RETURNING 1
