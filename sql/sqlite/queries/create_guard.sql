CREATE TRIGGER pgqueue.{name} BEFORE {event} ON pgqueue.{table} WHEN {condition}
BEGIN SELECT RAISE(ABORT, '{message}'); END
