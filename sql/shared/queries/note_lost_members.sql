-- The state sorts after 'satisfied', so the edge holds nothing back.
INSERT INTO pgqueue.edge (parent_id, child_id, state)
SELECT job, callback, 'vanished' FROM (
    SELECT job, (
        SELECT id FROM pgqueue.job WHERE workflow_id = workflow AND name = 'on_failure' AND awaits IS NOT NULL
    ) AS callback
    FROM @rows(member, job bigint, workflow bigint)
) AS lost
WHERE callback IS NOT NULL
