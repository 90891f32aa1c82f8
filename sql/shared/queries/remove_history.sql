DELETE FROM pgqueue.history WHERE id @in(:ids)
RETURNING id, state, queue, kind, watched, workflow_id, awaits, sequence, unique_key, parent_id
