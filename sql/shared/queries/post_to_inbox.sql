INSERT INTO pgqueue.settler_inbox (job_id, workflow_id, sequence)
SELECT job, workflow, sequence
FROM @rows(item, job bigint, workflow bigint, sequence text)
