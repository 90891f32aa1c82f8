CREATE TRIGGER {name} BEFORE {event} ON pgqueue.{table} FOR EACH ROW WHEN ({condition})
EXECUTE FUNCTION pgqueue.refuse_plain('{message}')
