-- Unless the transaction holds the jobs already, the statement fences them itself. Whoever takes a
-- job away locks it for update first, so that is either seen here, or waits for this commit.
INSERT INTO pgqueue.note (
    job_id, topic, name, sort, state, place, body, detail, due_at, signal, began_at, ended_at
)
SELECT
    job, 'step', name, sort, state, place, body, detail, due_at, signal, (SELECT pgqueue.now()),
    CASE WHEN state <> 'waiting' THEN (SELECT pgqueue.now()) END
FROM @rows(given,
    job bigint, by_worker bigint, by_claim bigint, name text, sort text, state text, place integer,
    body text, detail text, due_at bigint, signal text
)
WHERE :fenced OR (
    SELECT true FROM pgqueue.job
    WHERE id @probe(given.job) AND worker_id = by_worker AND claim = by_claim
    ORDER BY id @for(KEY SHARE SKIP LOCKED)
)
ON CONFLICT (job_id, topic, name) DO UPDATE SET
    state = excluded.state, body = excluded.body, detail = excluded.detail, due_at = excluded.due_at,
    signal = excluded.signal, ended_at = excluded.ended_at
RETURNING job_id
