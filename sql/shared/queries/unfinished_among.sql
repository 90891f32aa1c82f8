-- A failed job is not finished with while it waits for its children, or runs its undos.
SELECT id FROM pgqueue.job WHERE id @in(:ids)
UNION ALL
SELECT * FROM (SELECT id FROM pgqueue.history WHERE id @in(:ids) AND unwinding || '' <> '' ORDER BY id) AS ended
