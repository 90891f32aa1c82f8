SELECT max(key) FROM (SELECT key FROM pgqueue.signal WHERE key > :after ORDER BY key LIMIT :limit) AS next
