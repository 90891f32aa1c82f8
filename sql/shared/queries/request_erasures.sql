INSERT INTO pgqueue.cancellation (job_id, erase)
SELECT job, true FROM @rows(marked, job bigint) WHERE true
ON CONFLICT (job_id) DO UPDATE SET erase = true
