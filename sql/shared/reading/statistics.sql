-- name: save_timings
INSERT INTO pgqueue.timing (at, body) VALUES (pgqueue.now(), :body)

-- name: take_timings
DELETE FROM pgqueue.timing WHERE id @in_query(
    SELECT id FROM pgqueue.timing WHERE id <= (
        SELECT max(id) FROM (
            SELECT id, sum(@bytes(body)) OVER (ORDER BY id) - @bytes(body) AS bytes_before
            FROM pgqueue.timing ORDER BY id LIMIT :limit
        ) AS oldest
        WHERE bytes_before < :bytes
    )
    @for(UPDATE SKIP LOCKED)
)
RETURNING at, body

-- name: expire_kind_marks
DELETE FROM pgqueue.kind_mark WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.kind_mark WHERE expires_at < (SELECT pgqueue.now())
    @for(UPDATE SKIP LOCKED)
)

-- name: expire_kind_totals
-- Drops the total of a kind that has not run for so long that all its marks have expired.
DELETE FROM pgqueue.kind_total WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.kind_total WHERE latest < (SELECT pgqueue.now()) - :age
    @for(UPDATE SKIP LOCKED)
)

-- name: kind_periods
-- Each kind's total, and its mark at the start of the period. A mark is written at a kind's first
-- run in each step, so a kind with no mark since a time has not run since then.
SELECT kind, counts,
    (SELECT counts FROM pgqueue.kind_mark WHERE kind = total.kind AND at >= :since ORDER BY at LIMIT 1),
    slowdown
FROM pgqueue.kind_total AS total WHERE coalesce(kind = :kind, true)

-- name: kind_marks
-- The total comes last, as if it were a mark in the far future.
SELECT at, counts FROM pgqueue.kind_mark WHERE kind = :kind AND at >= :since
UNION ALL
SELECT 9223372036854775807, counts FROM pgqueue.kind_total WHERE kind = :kind
ORDER BY 1

-- name: unfolded_ends
SELECT min(at), state, kind, CAST(sum(ended) AS bigint) FROM pgqueue.tally
WHERE at >= :since AND coalesce(kind = :kind, true)
GROUP BY at / :step, state, kind

-- name: unfolded_timings
SELECT at, body FROM (
    SELECT at, body, sum(@bytes(body)) OVER (ORDER BY id DESC) - @bytes(body) AS bytes_before
    FROM pgqueue.timing ORDER BY id DESC LIMIT :limit
) AS newest
WHERE bytes_before < :bytes AND at >= :since

-- name: lock_kind_totals
INSERT INTO pgqueue.kind_total AS total (kind, latest)
SELECT kind, 0 FROM @rows(given, kind text)
WHERE true
ON CONFLICT (kind) DO UPDATE SET latest = total.latest
RETURNING kind, latest, counts

-- name: drop_future_kind_marks
DELETE FROM pgqueue.kind_mark WHERE kind @in(:kinds) AND at > pgqueue.now()

-- name: add_kind_marks
INSERT INTO pgqueue.kind_mark (kind, at, expires_at, counts)
SELECT kind, at, expires_at, counts
FROM @rows(given, kind text, at bigint, expires_at bigint, counts text)
WHERE true
ON CONFLICT (kind, at) DO NOTHING

-- name: save_kind_totals
UPDATE pgqueue.kind_total SET latest = new_latest, counts = new_counts
FROM @rows(given, name text, new_latest bigint, new_counts text)
WHERE kind @probe(name)

-- name: lock_unchecked_kinds
-- A kind is checked once in each step's time, until that has happened after its latest step.
SELECT kind, slowdown, pgqueue.now() FROM pgqueue.kind_total
WHERE checked_at < latest + :step AND checked_at < pgqueue.now() - :step OR checked_at > pgqueue.now() + :step
LIMIT :limit @for(UPDATE SKIP LOCKED)

-- name: save_slowdowns
UPDATE pgqueue.kind_total SET slowdown = found, checked_at = pgqueue.now()
FROM @rows(checked, name text, found text)
WHERE kind @probe(name)
