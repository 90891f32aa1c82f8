-- Of two orders, 'stop' is the greater.
UPDATE pgqueue.worker
SET heartbeat_at = pgqueue.now(), expires_at = pgqueue.now() + :lease, state = :state, stuck = :stuck,
    overdue_since = NULL, info = coalesce(:info, info)
WHERE id = :worker AND NOT lost
RETURNING (SELECT max(wanted) FROM pgqueue.worker_order WHERE worker_id = :worker)
