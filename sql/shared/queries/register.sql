INSERT INTO pgqueue.worker (name, info, started_at, heartbeat_at, expires_at)
SELECT :name, :info, pgqueue.now(), pgqueue.now(), pgqueue.now() + :lease
WHERE :keyed OR NOT EXISTS (SELECT 1 FROM pgqueue.encryption WHERE name = 'required')
RETURNING id
