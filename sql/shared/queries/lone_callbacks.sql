-- The callbacks of those workflows that have no other job left.
WITH emptied (id) AS (
    SELECT id FROM pgqueue.workflow AS workflow
    WHERE id @in(:workflows)
        AND (SELECT true FROM pgqueue.job WHERE workflow_id = workflow.id AND awaits IS NULL LIMIT 1) IS NULL
        AND (SELECT true FROM pgqueue.history WHERE workflow_id = workflow.id AND awaits IS NULL LIMIT 1) IS NULL
)
SELECT id FROM pgqueue.job WHERE workflow_id @in_query(SELECT id FROM emptied)
UNION ALL
SELECT id FROM pgqueue.history WHERE workflow_id @in_query(SELECT id FROM emptied)
