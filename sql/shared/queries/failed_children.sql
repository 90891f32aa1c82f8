SELECT id, parent_id, name FROM pgqueue.history @index(pgqueue.history_parent)
WHERE parent_id IS NOT NULL AND parent_id @in(:ids) AND state || '' <> 'completed'
