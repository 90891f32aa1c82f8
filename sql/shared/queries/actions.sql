SELECT id, at, actor, action, target, outcome FROM pgqueue.action_log
WHERE id < :before_id AND at >= pgqueue.now() - :age ORDER BY id DESC LIMIT :limit
