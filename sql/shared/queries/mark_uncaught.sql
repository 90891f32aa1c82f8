UPDATE pgqueue.note SET state = 'uncaught'
FROM @rows(given, job bigint, call text)
WHERE @join(job_id, given.job) AND topic || '' = 'step' AND name = given.call AND state = 'failed'
