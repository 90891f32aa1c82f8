SELECT coalesce(sum(@bytes(output)), 0) FROM pgqueue.history WHERE id @in(:ids)
