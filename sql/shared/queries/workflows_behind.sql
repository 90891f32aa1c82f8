-- The workflows with a job that waits for a dead one of these: in its sequence, or as a descendant.
WITH RECURSIVE dead (id, sequence) AS (
    SELECT id, sequence FROM pgqueue.history WHERE id @in(:ids) AND state || '' = 'dead'
), behind (id) AS (
    SELECT id FROM dead
    UNION
    SELECT id FROM pgqueue.job WHERE sequence @in_query(SELECT sequence FROM dead WHERE sequence IS NOT NULL)
    UNION
    SELECT child_id FROM behind
    JOIN pgqueue.edge ON parent_id @probe(behind.id) AND state IN ('new', 'pending')
)
SELECT DISTINCT workflow_id FROM pgqueue.job
WHERE id @in_query(SELECT id FROM behind) AND workflow_id + 0 IS NOT NULL
