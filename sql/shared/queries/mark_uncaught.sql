UPDATE pgqueue.note SET state = 'uncaught'
FROM @rows(given, job bigint, call text)
WHERE job_id @probe(given.job) AND topic || '' = 'step' AND name = given.call AND state = 'failed'
