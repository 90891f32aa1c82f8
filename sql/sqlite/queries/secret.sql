SELECT value, (SELECT min(key) FROM pgqueue.unique_key), false FROM pgqueue.encryption WHERE name = 'secret'
