DELETE FROM pgqueue.worker WHERE id @in(:ids)
