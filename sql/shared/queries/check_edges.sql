-- The first look at a child's parents. A live one counts only once it is watched, and a dead one
-- may yet be retried. One snapshot, so that a parent moving between the tables is seen in one.
UPDATE pgqueue.edge AS edge
SET state = coalesce(
    (
        SELECT CASE WHEN watched THEN 'pending' ELSE 'new' END
        FROM pgqueue.job WHERE id @probe(edge.parent_id) ORDER BY id
    ),
    (
        SELECT CASE parent.state WHEN 'completed' THEN 'satisfied' WHEN 'dead' THEN 'pending' ELSE 'broken' END
        FROM pgqueue.history AS parent WHERE id @probe(edge.parent_id) ORDER BY id
    ),
    'missing'
)
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.edge WHERE child_id @in(:children) AND state = 'new'
    ORDER BY child_id LIMIT :limit @for(UPDATE SKIP LOCKED)
)
RETURNING state
