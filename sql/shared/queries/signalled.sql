SELECT job_id FROM pgqueue.signal_wait WHERE key @in(:keys) ORDER BY key LIMIT :limit
