SELECT name, coalesce(place, 0) FROM pgqueue.note WHERE job_id = :id AND topic = 'step'
