-- name: former_secrets
SELECT body FROM pgqueue.note WHERE job_id = :id AND topic = 'secret'

-- name: keep_former_secrets
-- The sort keeps it out of the job's record.
INSERT INTO pgqueue.note (job_id, topic, name, sort, body) VALUES (:job_id, :topic, :name, 'secret', :body)
