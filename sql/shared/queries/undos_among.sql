SELECT id FROM (
    SELECT id, parent_id, name FROM pgqueue.job WHERE id @in(:ids)
    UNION ALL
    SELECT id, parent_id, name FROM pgqueue.history WHERE id @in(:ids)
) AS child
WHERE coalesce(parent_id, 0) > 0
    AND (SELECT unwinding = 'undoing' FROM pgqueue.history WHERE id @probe(child.parent_id) ORDER BY id)
    AND (SELECT sort = 'undo' FROM pgqueue.note WHERE job_id = child.parent_id AND topic = 'step' AND name = child.name)
