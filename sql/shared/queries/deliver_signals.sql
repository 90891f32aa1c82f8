-- The payload is copied, so that a rerun gets it after the signal has gone.
UPDATE pgqueue.note
SET state = 'done', signal = given.sent, ended_at = (SELECT pgqueue.now()),
    body = (SELECT payload FROM pgqueue.signal WHERE key = given.sent)
FROM @rows(given, job bigint, call text, sent text)
WHERE @join(job_id, given.job) AND topic || '' = 'step' AND name = given.call
    AND (SELECT true FROM pgqueue.signal WHERE key = given.sent)
RETURNING job_id
