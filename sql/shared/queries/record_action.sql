INSERT INTO pgqueue.action_log (at, actor, action, target, key)
VALUES (pgqueue.now(), :actor, :action, :target, :key)
ON CONFLICT (key) DO NOTHING
RETURNING id
