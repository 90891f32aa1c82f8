SELECT id FROM pgqueue.job WHERE id @in(:ids) AND state || '' = 'pending' AND wait IS NULL ORDER BY id
