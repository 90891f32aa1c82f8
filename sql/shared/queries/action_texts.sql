SELECT id, target, outcome FROM pgqueue.action_log WHERE id < :before_id ORDER BY id DESC LIMIT :limit
