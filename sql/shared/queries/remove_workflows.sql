-- A statement apart from the lock, whose snapshot may be too old to show a job that was just added.
DELETE FROM pgqueue.workflow AS workflow
WHERE id @in(:ids)
    AND (SELECT true FROM pgqueue.job WHERE workflow_id = workflow.id LIMIT 1) IS NULL
    AND (SELECT true FROM pgqueue.history WHERE workflow_id = workflow.id LIMIT 1) IS NULL
