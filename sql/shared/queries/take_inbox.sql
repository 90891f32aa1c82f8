DELETE FROM pgqueue.settler_inbox
WHERE id @in_query(SELECT id FROM pgqueue.settler_inbox WHERE id > :after ORDER BY id LIMIT :limit)
RETURNING job_id, workflow_id, sequence, durable_id, signal
