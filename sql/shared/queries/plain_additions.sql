SELECT DISTINCT digest FROM pgqueue.addition WHERE job_id = :id AND digest < 'h'
