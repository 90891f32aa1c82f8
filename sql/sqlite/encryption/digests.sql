-- name: secret
SELECT value, (SELECT min(key) FROM pgqueue.unique_key), false FROM pgqueue.encryption WHERE name = 'secret'

-- name: lock_unique_keys
-- The write transaction has the only lock there is.
SELECT 1

-- name: add_secret
INSERT INTO pgqueue.encryption (name, value) VALUES ('secret', :value)
