DELETE FROM pgqueue.edge WHERE child_id @in(:ids)
