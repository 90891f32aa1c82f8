UPDATE pgqueue.job
SET state = 'running', worker_id = :worker, claim = :claim, attempt = attempt + 1,
    started_at = pgqueue.now()
WHERE id @in(:ids)
