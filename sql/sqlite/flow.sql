-- name: lock_settling
-- The write transaction is the lock. The row tells whether any wait has timed out.
SELECT (SELECT true FROM pgqueue.signal_wait WHERE due_at <= pgqueue.now() ORDER BY due_at LIMIT 1)
