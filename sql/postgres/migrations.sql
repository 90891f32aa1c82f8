-- name: lock_migrations
-- Taken before any DDL, since even IF NOT EXISTS races. It ends with the transaction.
SELECT 1 FROM pg_advisory_xact_lock(hashtextextended('pgqueue.migration', 0))

-- name: limit_lock_waits
-- Every enqueue queues up behind DDL that waits for a lock, as it does during a backup.
SELECT set_config('lock_timeout', '2s', true)

-- name: has_schema
-- The catalog, since a missing table would raise and abort the caller's transaction.
SELECT 1 FROM pg_catalog.pg_tables
WHERE '"' || schemaname || '".' || tablename = 'pgqueue.migration'
