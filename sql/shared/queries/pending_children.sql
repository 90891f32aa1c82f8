SELECT DISTINCT child_id FROM pgqueue.edge
WHERE parent_id @in(:ids) AND state IN ('new', 'pending')
    AND (SELECT true FROM pgqueue.job WHERE id @probe(child_id) ORDER BY id)
LIMIT :limit
