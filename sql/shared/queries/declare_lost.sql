-- An outage expires everyone at once. So unless the caller is sure, a worker is lost only if it is
-- still overdue most of a lease after a write first found it so.
-- The row stays until its jobs are rescued, since it tells why they were lost.
UPDATE pgqueue.worker
SET overdue_since = coalesce(overdue_since, pgqueue.now()),
    lost = lost OR expires_at < :sure_until
        OR coalesce(overdue_since < pgqueue.now() - (expires_at - heartbeat_at) * 4 / 5, false)
WHERE id @in_query(
    SELECT id FROM pgqueue.worker
    WHERE lost OR coalesce(name = :name, expires_at < pgqueue.now() AND heartbeat_at < :silent_since)
    @for(UPDATE SKIP LOCKED)
)
RETURNING lost
