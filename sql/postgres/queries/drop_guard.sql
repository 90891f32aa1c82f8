DROP TRIGGER IF EXISTS {name} ON pgqueue.{table}
