SELECT id, parent_id, name FROM pgqueue.history WHERE id @in(:ids) AND coalesce(parent_id, 0) > 0 ORDER BY id
