SELECT child_id, parent_id FROM pgqueue.edge WHERE child_id @in(:ids)
