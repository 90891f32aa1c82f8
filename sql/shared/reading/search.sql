-- name: newest_below
SELECT * FROM (SELECT id, created_at FROM pgqueue.job WHERE id < :before ORDER BY id DESC LIMIT 1) AS live
UNION ALL
SELECT * FROM (SELECT id, created_at FROM pgqueue.history WHERE id < :before ORDER BY id DESC LIMIT 1) AS ended

-- name: contents
SELECT id, kind, args, meta, tags, errors FROM pgqueue.job WHERE id @in(:ids)
UNION ALL
SELECT * FROM (SELECT id, kind, args, meta, tags, errors FROM pgqueue.history WHERE id @in(:ids) ORDER BY id) AS ended
