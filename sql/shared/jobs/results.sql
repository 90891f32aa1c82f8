-- name: tokens
SELECT id, worker_id, claim, state FROM pgqueue.job WHERE id @in(:ids)
UNION ALL
SELECT id, worker_id, claim, state FROM pgqueue.history WHERE id @in(:ids)

-- name: try_fence
-- As fence, but it skips locked rows, since a worker's own threads must never wait for one.
SELECT id FROM pgqueue.job WHERE id @in(:ids) ORDER BY id @for(KEY SHARE SKIP LOCKED)

-- name: save_notes
-- A value that a replay publishes is stored only if a crash lost it, and so it is the newest.
-- The sort keeps published values out of the logs that release 0.2.0 reads.
INSERT INTO pgqueue.note (job_id, topic, name, sort, body, version)
SELECT job_id, topic, name, CASE WHEN topic = 'published' THEN topic END, body, version
FROM @rows(given, job_id bigint, topic text, name text, body text, version bigint, replayed boolean)
WHERE replayed IS NULL OR version >= coalesce((
    SELECT version FROM pgqueue.note AS note
    WHERE note.job_id = given.job_id AND note.topic = given.topic AND note.name = given.name
), 0)
ON CONFLICT (job_id, topic, name) DO UPDATE SET body = excluded.body, version = excluded.version

-- name: fence
-- Keeps these jobs from being rescued until this transaction ends, and waits for a rescue under
-- way.
SELECT id FROM pgqueue.job WHERE id @in(:ids) ORDER BY id @for(KEY SHARE)
