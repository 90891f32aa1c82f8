DELETE FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND name @in(:names)
