DROP TRIGGER IF EXISTS pgqueue.{name}
