SELECT id, at, actor, action, target, outcome FROM pgqueue.action_log WHERE key = :key
