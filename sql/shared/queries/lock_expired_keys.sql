SELECT key FROM pgqueue.unique_key
WHERE expires_at <= pgqueue.now() AND (SELECT true FROM pgqueue.job WHERE id = job_id) IS NULL
    AND (SELECT unwinding FROM pgqueue.history WHERE id = job_id) IS NULL
LIMIT :limit @for(UPDATE SKIP LOCKED)
