SELECT id FROM pgqueue.job WHERE tags IS NOT NULL AND id > (SELECT coalesce(max(id), 0) FROM pgqueue.tag)
UNION ALL
SELECT id FROM pgqueue.history WHERE tags IS NOT NULL AND id > (SELECT coalesce(max(id), 0) FROM pgqueue.tag)
ORDER BY id LIMIT :limit
