SELECT 1 FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND name = :name
