-- ==== encryption/reencrypt.py ====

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

-- ==== encryption/requirement.py ====

-- name: add_encryption_fact
INSERT INTO pgqueue.encryption (name) VALUES (:name) ON CONFLICT DO NOTHING

-- name: drop_encryption_fact
DELETE FROM pgqueue.encryption WHERE name = :name

-- name: encryption_facts
SELECT name FROM pgqueue.encryption

-- name: needed_key
SELECT missing_key, substr(args, 1, CAST(:header AS integer)) FROM pgqueue.job WHERE id = :id

-- name: missing_keys
SELECT missing_key, count(*) FROM (
    SELECT missing_key FROM pgqueue.job @index(pgqueue.job_unreadable)
    WHERE unreadable_since IS NOT NULL ORDER BY unreadable_since DESC LIMIT :limit
) AS put_back
WHERE missing_key IS NOT NULL GROUP BY missing_key

-- ==== encryption/scan.py ====

-- name: count_plain_digests
SELECT (SELECT count(*) FROM pgqueue.unique_key WHERE key < 'h')
    + (SELECT count(*) FROM pgqueue.addition WHERE digest < 'h')
