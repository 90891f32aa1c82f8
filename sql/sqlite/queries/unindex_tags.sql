DELETE FROM pgqueue.tag WHERE id @in(:ids)
