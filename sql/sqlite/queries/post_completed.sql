INSERT INTO pgqueue.settler_inbox (job_id, workflow_id, sequence, durable_id)
SELECT id, CASE WHEN awaits IS NULL THEN workflow_id END, sequence, NULL FROM pgqueue.job
WHERE id @in(:ids) AND watched
UNION ALL
SELECT DISTINCT NULL, NULL, NULL, parent_id + 0 FROM pgqueue.job WHERE id @in(:ids) AND parent_id + 0 > 0
