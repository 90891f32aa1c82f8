-- The write transaction is the lock.
SELECT value FROM json_each(:scopes)
