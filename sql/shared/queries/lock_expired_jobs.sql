SELECT id FROM pgqueue.job @index(pgqueue.job_expiry)
WHERE expires_at <= (SELECT pgqueue.now()) AND state || '' <> 'running'
ORDER BY expires_at LIMIT :limit @for(UPDATE SKIP LOCKED)
