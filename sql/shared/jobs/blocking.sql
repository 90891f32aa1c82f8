-- name: record_blocking_wait
-- The sort keeps it out of the job's record. A job that has been erased gets no note.
INSERT INTO pgqueue.note (job_id, topic, name, sort, body)
SELECT id, 'blocked', :name, 'blocked', '' FROM pgqueue.job WHERE id = :id
ON CONFLICT (job_id, topic, name) DO NOTHING

-- name: end_blocking_wait
DELETE FROM pgqueue.note WHERE job_id = :id AND topic = 'blocked' AND name = :name

-- name: running_lanes
SELECT id, worker_id, claim, queue, kind, grp FROM pgqueue.job WHERE state = 'running'

-- name: blocking_waits
SELECT job_id, name FROM pgqueue.note WHERE job_id @in(:ids) AND topic = 'blocked'
