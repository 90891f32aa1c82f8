-- name: lock_settling
-- One settler at a time, or two parents that end together could each leave the child to the other.
-- Its own transaction need not wait for the disk: a crash undoes it whole, inbox and all, and the
-- commit of any claim that follows from it flushes it first.
SELECT CASE WHEN :own THEN set_config('synchronous_commit', 'off', true) END
WHERE pg_try_advisory_xact_lock(hashtextextended('pgqueue.inbox', 0))
