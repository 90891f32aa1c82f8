-- name: secret
SELECT value, (SELECT min(key) FROM pgqueue.unique_key), false FROM pgqueue.encryption WHERE name = 'secret'

-- name: lock_unique_keys
-- The write transaction has the only lock there is.
SELECT 1

-- name: add_secret
INSERT INTO pgqueue.encryption (name, value) VALUES ('secret', :value)

-- name: drop_guard
DROP TRIGGER IF EXISTS pgqueue.{name}

-- name: create_guard
CREATE TRIGGER pgqueue.{name} BEFORE {event} ON pgqueue.{table} WHEN {condition}
BEGIN SELECT RAISE(ABORT, '{message}'); END
