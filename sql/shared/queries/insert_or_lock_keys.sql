-- Every key, new or not, is locked here and in order, so that two calls cannot deadlock over
-- what they go on to take. An update that is ruled out still locks its row.
INSERT INTO pgqueue.unique_key (key, job_id, until, expires_at, basis)
SELECT key, CAST(CAST(value AS text) AS bigint), :until, (SELECT pgqueue.now() + :period), :basis
FROM json_each(:ids)
WHERE :keyed OR NOT EXISTS (SELECT 1 FROM pgqueue.encryption WHERE name = 'secret')
ON CONFLICT (key) DO UPDATE SET job_id = excluded.job_id WHERE false
RETURNING job_id
