DELETE FROM pgqueue.signal_wait WHERE job_id @in(:ids)
