UPDATE pgqueue.history SET unwinding = CAST(:stage AS text) WHERE id @in(:ids) RETURNING sequence, parent_id
