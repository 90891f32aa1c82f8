DELETE FROM pgqueue.addition WHERE job_id @in(:ids)
