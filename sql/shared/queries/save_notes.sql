INSERT INTO pgqueue.note (job_id, topic, name, body)
SELECT job_id, topic, name, body
FROM @rows(note, job_id bigint, topic text, name text, body text)
WHERE true
ON CONFLICT (job_id, topic, name) DO UPDATE SET body = excluded.body
