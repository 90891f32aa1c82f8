-- name: calls
-- A step that version 1 saved has only a name and a body.
SELECT name, coalesce(sort, 'step'), coalesce(state, 'done'), coalesce(place, 0), body, detail, due_at, signal, began_at
FROM pgqueue.note WHERE job_id = :id AND topic = 'step'

-- name: late_calls
-- Only named calls have a place. The index has those past the hundredth, so short jobs pay nothing.
SELECT name, sort, state, place, body, detail, due_at, signal, began_at
FROM pgqueue.note @index(pgqueue.note_late) WHERE job_id = :id AND place > 100 AND place >= :place
ORDER BY place

-- name: has_call
SELECT 1 FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND name = :name

-- name: calls_ahead
SELECT
    job_id, name, coalesce(sort, 'step'), coalesce(state, 'done'), coalesce(place, 0),
    CASE WHEN @bytes(body) + coalesce(@bytes(detail), 0) <= :max_bytes THEN body END,
    CASE WHEN @bytes(detail) <= :max_bytes THEN detail END, due_at, signal, began_at
FROM pgqueue.note WHERE job_id @in(:ids) AND topic = 'step' ORDER BY job_id LIMIT :limit

-- name: fence_run
-- Whoever takes a job away locks it for update first, so this waits for that and then finds no row.
SELECT 1 FROM pgqueue.job WHERE id = :id AND worker_id = :worker AND claim = :claim @for(KEY SHARE)

-- name: save_calls
-- Unless the transaction holds the jobs already, the statement fences them itself. Whoever takes a
-- job away locks it for update first, so that is either seen here, or waits for this commit.
INSERT INTO pgqueue.note (
    job_id, topic, name, sort, state, place, body, detail, due_at, signal, began_at, ended_at
)
SELECT
    job_id, topic, name, sort, state, place, body, detail, due_at, signal, (SELECT pgqueue.now()),
    CASE WHEN state <> 'waiting' THEN (SELECT pgqueue.now()) END
FROM @rows(given,
    job_id bigint, by_worker bigint, by_claim bigint, topic text, name text, sort text, state text,
    place integer, body text, detail text, due_at bigint, signal text
)
WHERE :fenced OR (
    SELECT true FROM pgqueue.job
    WHERE id @probe(given.job_id) AND worker_id = by_worker AND claim = by_claim
    ORDER BY id @for(KEY SHARE SKIP LOCKED)
)
ON CONFLICT (job_id, topic, name) DO UPDATE SET
    state = excluded.state, body = excluded.body, detail = excluded.detail, due_at = excluded.due_at,
    signal = excluded.signal, ended_at = excluded.ended_at
RETURNING job_id

-- name: insert_signal_waits
INSERT INTO pgqueue.signal_wait (key, job_id, due_at)
SELECT key, job, due_at FROM @rows(given, key text, job bigint, due_at bigint)
WHERE true
ON CONFLICT (job_id, key) DO UPDATE SET due_at = excluded.due_at

-- name: mark_uncaught
UPDATE pgqueue.note SET state = 'uncaught'
FROM @rows(given, job bigint, call text)
WHERE @join(job_id, given.job) AND topic || '' = 'step' AND name = given.call AND state = 'failed'
