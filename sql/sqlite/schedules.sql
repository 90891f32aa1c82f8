-- name: limit_idling
-- No server can take the write lock from a process that has stalled.
SELECT 1

-- name: swap_lock_timeout
-- A transaction that has begun to write holds the only lock that there is.
SELECT :limit
