SELECT sequence, parent_id FROM pgqueue.job WHERE id = :id
UNION ALL
SELECT sequence, parent_id FROM pgqueue.history WHERE id = :id
