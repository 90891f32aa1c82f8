DELETE FROM pgqueue.job WHERE id @in(:ids)
