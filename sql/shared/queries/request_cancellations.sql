-- It does not touch the job's row, which the handler's own transaction may hold.
INSERT INTO pgqueue.cancellation (job_id)
SELECT id FROM pgqueue.job WHERE id @in(:ids) AND state || '' @in(:states) ORDER BY id
ON CONFLICT (job_id) DO UPDATE SET job_id = excluded.job_id
RETURNING job_id
