-- A request to erase lasts until its job has gone.
DELETE FROM pgqueue.cancellation
WHERE job_id @in_query(
    SELECT job_id FROM pgqueue.cancellation WHERE job_id @in(:ids) AND erase IS NULL @for(UPDATE SKIP LOCKED)
)
