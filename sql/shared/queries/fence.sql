-- Waits for a rescue that is under way, and holds off any other until this transaction has ended.
SELECT id FROM pgqueue.job WHERE id @in(:ids) ORDER BY id @for(KEY SHARE)
