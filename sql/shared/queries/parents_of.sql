-- Adding 0 keeps the index on the parents from being chosen.
SELECT id, parent_id FROM pgqueue.job WHERE id @in(:ids) AND parent_id + 0 > 0
UNION ALL
SELECT * FROM (SELECT id, parent_id FROM pgqueue.history WHERE id @in(:ids) AND parent_id + 0 > 0 ORDER BY id) AS ended
