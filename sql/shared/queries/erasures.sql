SELECT job_id FROM pgqueue.cancellation
WHERE erase AND (SELECT state FROM pgqueue.job WHERE id = job_id AND state || '' = 'running') IS NULL
LIMIT :limit
