-- A leader resigns by removing its worker's row.
UPDATE pgqueue.leader AS leader
SET term = term + CASE WHEN worker_id = :worker THEN 0 ELSE 1 END,
    worker_id = :worker, expires_at = pgqueue.now() + :lease
WHERE id = 2 AND (
    worker_id = :worker OR expires_at <= pgqueue.now()
    OR (SELECT true FROM pgqueue.worker AS worker WHERE worker.id = leader.worker_id AND NOT lost) IS NULL
)
RETURNING term
