-- name: plain_keys
SELECT key FROM pgqueue.unique_key WHERE key > :after AND key < 'h' ORDER BY key LIMIT :limit

-- name: try_lock_keys
SELECT key, job_id FROM pgqueue.unique_key WHERE key @in(:keys) @for(UPDATE SKIP LOCKED)

-- name: copy_keys_hidden
INSERT INTO pgqueue.unique_key (key, job_id, until, expires_at, basis)
SELECT hidden, job_id, until, expires_at, basis
FROM @rows(given, plain text, hidden text), pgqueue.unique_key
WHERE @join(key, plain)
ON CONFLICT DO NOTHING

-- name: hide_job_keys
UPDATE pgqueue.job SET unique_key = hidden FROM @rows(given, holder bigint, hidden text)
WHERE @join(id, holder)

-- name: hide_history_keys
UPDATE pgqueue.history SET unique_key = hidden FROM @rows(given, holder bigint, hidden text)
WHERE @join(id, holder)
