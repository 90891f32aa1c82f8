INSERT INTO pgqueue.action_log (at, actor, action, target)
VALUES (pgqueue.now(), :actor, :action, :target)
RETURNING id
