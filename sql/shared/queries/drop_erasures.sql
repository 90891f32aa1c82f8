DELETE FROM pgqueue.cancellation
WHERE job_id @in_query(SELECT job_id FROM pgqueue.cancellation WHERE job_id @in(:ids) @for(UPDATE SKIP LOCKED))
