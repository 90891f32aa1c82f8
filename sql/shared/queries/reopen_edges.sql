-- An undo still waits for its turn.
UPDATE pgqueue.edge SET state = 'new' WHERE child_id @in(:ids) AND state < 'satisfied' AND state <> 'ordered'
