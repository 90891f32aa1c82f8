INSERT INTO pgqueue.settler_inbox (job_id, workflow_id, sequence, durable_id, signal)
SELECT job, workflow, sequence, durable, signal
FROM @rows(item, job bigint, workflow bigint, sequence text, durable bigint, signal text)
