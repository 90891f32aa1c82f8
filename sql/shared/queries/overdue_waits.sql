SELECT job_id FROM pgqueue.signal_wait WHERE due_at <= pgqueue.now() ORDER BY due_at LIMIT :limit
