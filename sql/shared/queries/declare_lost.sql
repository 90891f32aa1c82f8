-- An outage expires everyone at once. So unless the caller is sure, a worker is lost only if it is
-- still overdue most of a lease after a write first found it so. That must hold by the caller's
-- :now as well, or a leap of the clock would pass for the wait.
-- The row stays until its jobs are rescued, since it tells why they were lost.
UPDATE pgqueue.worker
SET overdue_since = CASE WHEN overdue_since < pgqueue.now() THEN overdue_since ELSE pgqueue.now() END,
    lost = lost OR expires_at BETWEEN :sure_since AND :now OR coalesce(
        overdue_since + (expires_at - heartbeat_at) * 4 / 5
            < CASE WHEN :now < pgqueue.now() THEN :now ELSE pgqueue.now() END,
        false
    )
WHERE id @in_query(
    SELECT id FROM pgqueue.worker
    WHERE lost OR coalesce(name = :name, expires_at < pgqueue.now() AND heartbeat_at < :silent_since)
    @for(UPDATE SKIP LOCKED)
)
RETURNING lost
