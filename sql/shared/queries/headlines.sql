SELECT id, error FROM pgqueue.history WHERE id @in(:ids) ORDER BY id
