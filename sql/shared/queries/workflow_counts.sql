SELECT workflow_id, state, awaits, count(*)
FROM (
    SELECT workflow_id, state, awaits FROM pgqueue.job WHERE workflow_id @in(:ids)
    UNION ALL
    SELECT workflow_id, state, awaits FROM pgqueue.history WHERE workflow_id @in(:ids)
) AS job
GROUP BY workflow_id, state, awaits
