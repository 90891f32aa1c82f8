-- The write transaction has the only lock there is.
SELECT 1
