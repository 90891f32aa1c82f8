SELECT id, state, output FROM pgqueue.history WHERE id @in(:ids) ORDER BY id
