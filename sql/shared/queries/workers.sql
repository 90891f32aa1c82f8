SELECT
    id, name, state, lost, expires_at >= pgqueue.now(), started_at, heartbeat_at, stuck, trying, info,
    id = (SELECT worker_id FROM pgqueue.leader WHERE expires_at > pgqueue.now()),
    (SELECT max(wanted) FROM pgqueue.worker_order WHERE worker_id = worker.id)
FROM pgqueue.worker AS worker ORDER BY id
