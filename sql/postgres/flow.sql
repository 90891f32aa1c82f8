-- name: lock_settling
-- Only one settler runs at a time. Otherwise, when two parents end together, each settler could
-- leave their child to the other. The settler's own transaction need not wait for the disk: a crash
-- undoes it whole, and the commit of any claim that follows from it flushes it first.
-- Its row tells whether any wait has timed out.
SELECT (SELECT true FROM pgqueue.signal_wait WHERE due_at <= pgqueue.now() ORDER BY due_at LIMIT 1),
    CASE WHEN :own THEN set_config('synchronous_commit', 'off', true) END
WHERE pg_try_advisory_xact_lock(hashtextextended('pgqueue.inbox', 0))
