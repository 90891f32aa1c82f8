UPDATE pgqueue.edge SET state = 'satisfied' WHERE child_id @in(:ids) AND state = 'ordered' RETURNING child_id
