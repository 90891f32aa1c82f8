SELECT job_id, name, sort, state FROM @rows(given, job bigint, call text), pgqueue.note AS note
WHERE @join(job_id, given.job) AND topic || '' = 'step' AND name = given.call
