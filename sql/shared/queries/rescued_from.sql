SELECT worker_id FROM pgqueue.rescue WHERE job_id = :job
