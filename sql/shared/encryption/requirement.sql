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
