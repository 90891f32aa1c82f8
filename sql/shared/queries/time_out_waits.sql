UPDATE pgqueue.note SET state = 'failed', ended_at = (SELECT pgqueue.now())
FROM @rows(given, job bigint, call text)
WHERE job_id @probe(given.job) AND topic || '' = 'step' AND name = given.call
RETURNING job_id
