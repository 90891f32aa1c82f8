SELECT id FROM pgqueue.history @index(pgqueue.history_undoing)
WHERE unwinding IN ('undo', 'undoing') ORDER BY sequence LIMIT :limit
