-- Marks the parent as seen, so that its children are cancelled rather than dead.
UPDATE pgqueue.edge SET state = 'pending'
WHERE parent_id @in(:ids) AND state IN ('new', 'pending')
RETURNING parent_id
