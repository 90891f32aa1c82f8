-- name: share_cancelling
-- The write transaction has the only lock there is.
SELECT 1

-- name: lock_cancelling
-- The write transaction has the only lock there is.
SELECT 1
