SELECT key FROM pgqueue.unique_key WHERE key > :after AND key < 'h' ORDER BY key LIMIT :limit
