-- Fails while an open transaction has asked a child to stop. An INSERT cannot skip that request's
-- row, and would keep the settler waiting for the transaction.
SELECT 1 WHERE pg_try_advisory_xact_lock(hashtextextended('pgqueue.cancellation', 0))
