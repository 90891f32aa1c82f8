-- DO NOTHING leaves a twin's key unlocked, so duplicates of a busy key do not wait for each other.
INSERT INTO pgqueue.unique_key (key, job_id, until, expires_at, basis)
SELECT :key, :id, :until, pgqueue.now() + :period, :basis
WHERE :keyed OR NOT EXISTS (SELECT 1 FROM pgqueue.encryption WHERE name = 'secret')
ON CONFLICT DO NOTHING
RETURNING job_id
