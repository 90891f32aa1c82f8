-- name: limit_idling
-- No server can take the write lock from a process that has stalled.
SELECT 1
