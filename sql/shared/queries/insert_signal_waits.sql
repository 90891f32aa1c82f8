INSERT INTO pgqueue.signal_wait (key, job_id, due_at)
SELECT key, job, due_at FROM @rows(given, key text, job bigint, due_at bigint)
WHERE true
ON CONFLICT (job_id, key) DO UPDATE SET due_at = excluded.due_at
