INSERT INTO pgqueue.settler_inbox (job_id, workflow_id, sequence)
SELECT id, CASE WHEN awaits IS NULL THEN workflow_id END, sequence FROM pgqueue.job
WHERE id @in(:ids) AND watched
