INSERT INTO pgqueue.cancellation (job_id)
SELECT id FROM pgqueue.job WHERE id @in(:ids) ORDER BY id
ON CONFLICT (job_id) DO NOTHING
