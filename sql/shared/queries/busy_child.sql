SELECT id FROM pgqueue.job WHERE parent_id = :id AND name || '' @in(:names)
UNION ALL
SELECT id FROM pgqueue.history WHERE parent_id = :id AND unwinding IS NOT NULL AND name || '' @in(:names)
LIMIT 1
