-- name: tokens
SELECT id, worker_id, claim, state FROM pgqueue.job WHERE id @in(:ids)
UNION ALL
SELECT id, worker_id, claim, state FROM pgqueue.history WHERE id @in(:ids)

-- name: try_fence
-- As fence, for the worker's own threads, which never wait for a job's row.
SELECT id FROM pgqueue.job WHERE id @in(:ids) ORDER BY id @for(KEY SHARE SKIP LOCKED)

-- name: save_notes
INSERT INTO pgqueue.note (job_id, topic, name, body)
SELECT job_id, topic, name, body
FROM @rows(note, job_id bigint, topic text, name text, body text)
WHERE true
ON CONFLICT (job_id, topic, name) DO UPDATE SET body = excluded.body

-- name: fence
-- Waits for a rescue that is under way, and holds off any other until this transaction has ended.
SELECT id FROM pgqueue.job WHERE id @in(:ids) ORDER BY id @for(KEY SHARE)
