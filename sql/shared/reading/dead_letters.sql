-- name: dead_letters
SELECT coalesce(error, ''), finished_at, id FROM pgqueue.history
WHERE state = 'dead' AND queue = :queue AND @kind_before(:before_id)
ORDER BY kind DESC, id DESC LIMIT :limit
