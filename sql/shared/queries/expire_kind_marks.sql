DELETE FROM pgqueue.kind_mark WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.kind_mark WHERE expires_at < (SELECT pgqueue.now())
    @for(UPDATE SKIP LOCKED)
)
