-- name: record_action
INSERT INTO pgqueue.action_log (at, actor, action, target, key)
VALUES (pgqueue.now(), :actor, :action, :target, :key)
ON CONFLICT (key) DO NOTHING
RETURNING id

-- name: expire_actions
DELETE FROM pgqueue.action_log WHERE id <= :up_to OR at < pgqueue.now() - :age

-- name: record_outcome
UPDATE pgqueue.action_log SET outcome = :outcome WHERE id = :id AND outcome IS NULL

-- name: actions
SELECT id, at, actor, action, target, outcome FROM pgqueue.action_log
WHERE id < :before_id AND at >= pgqueue.now() - :age
    AND coalesce(actor = :actor, CAST(:actor AS text) IS NULL) AND action = coalesce(:action, action)
ORDER BY id DESC LIMIT :limit

-- name: action_by_key
SELECT id, at, actor, action, target, outcome FROM pgqueue.action_log WHERE key = :key
