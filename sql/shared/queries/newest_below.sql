SELECT * FROM (SELECT id, created_at FROM pgqueue.job WHERE id < :before ORDER BY id DESC LIMIT 1) AS live
UNION ALL
SELECT * FROM (SELECT id, created_at FROM pgqueue.history WHERE id < :before ORDER BY id DESC LIMIT 1) AS ended
