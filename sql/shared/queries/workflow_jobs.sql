SELECT name, id FROM pgqueue.job WHERE workflow_id = :workflow AND name @in(:names)
UNION ALL
SELECT name, id FROM pgqueue.history
WHERE workflow_id = :workflow AND state IN ('completed', 'cancelled', 'dead') AND name @in(:names)
