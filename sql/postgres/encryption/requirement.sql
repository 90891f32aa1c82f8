-- name: drop_guard
DROP TRIGGER IF EXISTS {name} ON pgqueue.{table}

-- name: create_guard
CREATE TRIGGER {name} BEFORE {event} ON pgqueue.{table} FOR EACH ROW WHEN ({condition})
EXECUTE FUNCTION pgqueue.refuse_plain('{message}')
