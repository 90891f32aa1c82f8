-- Says, until the commit, that this transaction asks a child to stop: see lock_cancelling.
SELECT 1 FROM pg_advisory_xact_lock_shared(hashtextextended('pgqueue.cancellation', 0))
WHERE (SELECT true FROM pgqueue.job WHERE id @in(:ids) AND parent_id + 0 > 0 ORDER BY id LIMIT 1)
