-- name: share_cancelling
-- Says, until the commit, that this transaction asks a child to stop: see lock_cancelling.
SELECT 1 FROM pg_advisory_xact_lock_shared(hashtextextended('pgqueue.cancellation', 0))
WHERE (SELECT true FROM pgqueue.job WHERE id @in(:ids) AND parent_id + 0 > 0 ORDER BY id LIMIT 1)

-- name: lock_cancelling
-- Fails while an open transaction has asked a child to stop. An INSERT cannot skip that request's
-- row, and would keep the settler waiting for the transaction.
SELECT 1 WHERE pg_try_advisory_xact_lock(hashtextextended('pgqueue.cancellation', 0))
