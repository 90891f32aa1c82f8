-- name: lock_migrations
-- The write transaction has the only lock there is.
SELECT 1

-- name: limit_lock_waits
-- The write transaction has the only lock there is.
SELECT 1

-- name: has_schema
SELECT 1 FROM sqlite_master WHERE name = 'pgqueue.migration'
