UPDATE pgqueue.note SET state = 'failed', ended_at = (SELECT pgqueue.now())
FROM @rows(given, job bigint, call text)
WHERE @join(job_id, given.job) AND topic || '' = 'step' AND name = given.call
RETURNING job_id
