-- name: tokens
SELECT id, worker_id, claim, state FROM pgqueue.job WHERE id @in(:ids)
UNION ALL
SELECT id, worker_id, claim, state FROM pgqueue.history WHERE id @in(:ids)

-- name: try_fence
-- As fence, but it skips locked rows, since a worker's own threads must never wait for one.
SELECT id FROM pgqueue.job WHERE id @in(:ids) ORDER BY id @for(KEY SHARE SKIP LOCKED)

-- name: save_notes
INSERT INTO pgqueue.note (job_id, topic, name, body)
SELECT job_id, topic, name, body
FROM @rows(note, job_id bigint, topic text, name text, body text)
WHERE true
ON CONFLICT (job_id, topic, name) DO UPDATE SET body = excluded.body

-- name: fence
-- Keeps these jobs from being rescued until this transaction ends, and waits for a rescue under
-- way.
SELECT id FROM pgqueue.job WHERE id @in(:ids) ORDER BY id @for(KEY SHARE)
