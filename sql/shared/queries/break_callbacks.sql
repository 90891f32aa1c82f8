INSERT INTO pgqueue.edge (parent_id, child_id, state)
SELECT job, callback, 'broken' FROM (
    SELECT job, (
        SELECT id FROM pgqueue.job WHERE workflow_id = workflow AND name = 'on_success'
    ) AS callback
    FROM @rows(member, job bigint, workflow bigint)
) AS lost
WHERE callback IS NOT NULL
