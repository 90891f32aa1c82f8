SELECT value, (SELECT min(key) FROM pgqueue.unique_key) FROM pgqueue.encryption WHERE name = 'secret'
