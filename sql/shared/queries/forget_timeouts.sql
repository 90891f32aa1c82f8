DELETE FROM pgqueue.note WHERE job_id @in(:ids) AND topic = 'step' AND sort = 'signal' AND state = 'uncaught'
