DELETE FROM pgqueue.note WHERE job_id @in(:ids)
