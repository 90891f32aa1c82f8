SELECT digest, added_id FROM pgqueue.addition WHERE job_id = :id AND digest @in(:digests) AND run <> :run
