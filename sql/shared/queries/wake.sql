UPDATE pgqueue.job SET state = 'available', run_at = (SELECT pgqueue.now()) WHERE id @in(:ids)
RETURNING state, queue, priority, grp, kind, run_at
