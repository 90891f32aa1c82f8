DELETE FROM pgqueue.rescue WHERE job_id @in(:ids)
