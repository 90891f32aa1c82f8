SELECT job_id FROM pgqueue.cancellation WHERE job_id @in(:ids) AND erase
