SELECT 1 FROM pgqueue.worker WHERE lost OR coalesce(name = :name, expires_at < pgqueue.now() AND heartbeat_at < :silent_since) LIMIT 1
