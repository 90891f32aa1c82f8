-- One snapshot, so that a job which is just moving between the tables is seen in one.
-- The order picks the primary key over another index that merely contains the id.
SELECT id, state, queue FROM pgqueue.job WHERE id @in(:ids)
UNION ALL
SELECT * FROM (SELECT id, state, queue FROM pgqueue.history WHERE id @in(:ids) ORDER BY id) AS ended
