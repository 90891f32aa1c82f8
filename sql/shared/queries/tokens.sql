-- One snapshot, so that a job which is just moving between the tables is seen in one.
SELECT id, worker_id, claim, state FROM pgqueue.job WHERE id @in(:ids)
UNION ALL
SELECT id, worker_id, claim, state FROM pgqueue.history WHERE id @in(:ids)
