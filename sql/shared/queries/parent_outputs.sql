SELECT id, name, output FROM pgqueue.history
WHERE id @in_query(SELECT parent_id FROM pgqueue.edge WHERE child_id = :id) AND state || '' = 'completed'
UNION ALL
SELECT id, name, output FROM pgqueue.history
WHERE workflow_id = (SELECT workflow_id FROM pgqueue.job WHERE id = :id AND awaits IS NOT NULL)
    AND state || '' = 'completed' AND awaits IS NULL
ORDER BY id
