-- One snapshot, so that a job which is just moving between the tables is seen in one.
SELECT id, args, meta, tags, errors FROM pgqueue.job WHERE id @in(:ids)
UNION ALL
SELECT * FROM (SELECT id, args, meta, tags, errors FROM pgqueue.history WHERE id @in(:ids) ORDER BY id) AS ended
