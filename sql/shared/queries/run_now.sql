-- An available job keeps its place, and a pending one still waits for the others.
UPDATE pgqueue.job
SET state = CASE state WHEN 'pending' THEN 'pending' ELSE 'available' END,
    run_at = CASE WHEN run_at < pgqueue.now() THEN run_at ELSE pgqueue.now() END,
    expires_at = NULL, expires_after = NULL
WHERE id @in(:ids)
RETURNING state, queue, priority, grp, kind, run_at
