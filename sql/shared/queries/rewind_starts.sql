UPDATE pgqueue.rate_start
SET recorded_at = pgqueue.now(), expires_at = expires_at - recorded_at + pgqueue.now()
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.rate_start WHERE recorded_at > pgqueue.now() @for(UPDATE SKIP LOCKED)
)
