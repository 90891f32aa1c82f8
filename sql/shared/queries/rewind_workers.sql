UPDATE pgqueue.worker
SET heartbeat_at = pgqueue.now(), expires_at = expires_at - heartbeat_at + pgqueue.now(), overdue_since = NULL
WHERE id @in_query(SELECT id FROM pgqueue.worker WHERE heartbeat_at > pgqueue.now() @for(UPDATE SKIP LOCKED))
