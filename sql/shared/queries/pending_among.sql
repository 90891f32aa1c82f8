SELECT id FROM pgqueue.job WHERE id @in(:ids) AND state || '' = 'pending' ORDER BY id
