-- name: drop_guard
DROP TRIGGER IF EXISTS pgqueue.{name}

-- name: create_guard
CREATE TRIGGER pgqueue.{name} BEFORE {event} ON pgqueue.{table} WHEN {condition}
BEGIN SELECT RAISE(ABORT, '{message}'); END
