INSERT INTO pgqueue.unique_key (key, job_id, until, expires_at, basis)
SELECT hidden, job_id, until, expires_at, basis
FROM @rows(given, plain text, hidden text), pgqueue.unique_key
WHERE @join(key, plain)
ON CONFLICT DO NOTHING
