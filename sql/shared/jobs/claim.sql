-- name: newest_lanes
-- Where the latest jobs have gone, for a worker that has too many lanes to look through them all.
SELECT queue, priority, grp, kind, min(run_at)
FROM (SELECT state, queue, priority, grp, kind, run_at FROM pgqueue.job ORDER BY id DESC LIMIT :limit) AS job
WHERE state = 'available'
GROUP BY queue, priority, grp, kind

-- name: running_counts
SELECT queue, kind, grp, count(*) FROM pgqueue.job
WHERE state = 'running' AND (queue || '' @in(:queues) OR kind || '' @in(:kinds))
GROUP BY queue, kind, grp

-- name: recent_starts
-- For each bucket, how many starts still count, and in how long the first of them stops counting.
SELECT n, (
    SELECT sum(jobs) || ' ' || (min(expires_at) - pgqueue.now()) FROM pgqueue.rate_start
    WHERE scope = bucket.scope AND name = bucket.name AND grp = bucket.grp AND jobs > 0
        AND expires_at + 0 > pgqueue.now()
)
FROM @rows(bucket, n integer, scope text, name text, grp text)

-- name: record_starts
-- Starts within a thousandth of the window share a row, and expire with the last of them, so a long
-- window does not grow a row for every claim.
INSERT INTO pgqueue.rate_start AS earlier (scope, name, grp, slot, jobs, recorded_at, expires_at)
SELECT scope, name, grp, slot, jobs, pgqueue.now(), pgqueue.now() + :lag + per
FROM @rows(start, scope text, name text, grp text, slot bigint, jobs integer, per bigint)
WHERE true
ON CONFLICT (scope, name, grp, slot) DO UPDATE SET
    jobs = excluded.jobs + CASE WHEN earlier.expires_at > pgqueue.now() THEN earlier.jobs ELSE 0 END,
    expires_at = CASE WHEN earlier.expires_at > excluded.expires_at THEN earlier.expires_at ELSE excluded.expires_at END

-- name: take_back_starts
UPDATE pgqueue.rate_start AS recorded SET jobs = recorded.jobs - unused.jobs
FROM @rows(unused, scope text, name text, grp text, slot bigint, jobs integer)
WHERE recorded.scope = unused.scope AND recorded.name = unused.name AND recorded.grp = unused.grp
    AND recorded.slot = unused.slot AND recorded.jobs >= unused.jobs

-- name: running
SELECT id, worker_id, claim, queue, kind, attempt, max_attempts, crashes, at_most_once, prior_attempts
FROM pgqueue.job WHERE state = 'running'

-- name: limit_waiters
-- A row that would last for longer than any is written for is from a clock that ran ahead.
SELECT scope, jobs, priority, worker_id, pgqueue.now() - since, expires_at - pgqueue.now()
FROM pgqueue.limit_waiter AS waiter
WHERE scope @in(:scopes) AND expires_at BETWEEN pgqueue.now() + 1 AND pgqueue.now() + 10000000
    AND (SELECT state = 'running' AND NOT lost FROM pgqueue.worker WHERE id = waiter.worker_id)

-- name: save_limit_waiters
INSERT INTO pgqueue.limit_waiter (scope, jobs, priority, worker_id, since, expires_at)
SELECT scope, jobs, priority, worker, pgqueue.now() - waited, pgqueue.now() + lasts
FROM @rows(waiter, scope text, jobs text, priority integer, worker bigint, waited bigint, lasts bigint)
WHERE true
ON CONFLICT (scope, jobs) DO UPDATE SET
    priority = excluded.priority, worker_id = excluded.worker_id, since = excluded.since,
    expires_at = excluded.expires_at

-- name: turns
SELECT queue, priority, grp FROM pgqueue.turn ORDER BY served_at DESC LIMIT :limit

-- name: save_turns
INSERT INTO pgqueue.turn (queue, priority, grp, served_at)
SELECT queue, priority, grp, pgqueue.now() + n
FROM @rows(turn, queue text, priority integer, grp text, n integer)
WHERE true
ON CONFLICT (queue, priority) DO UPDATE SET grp = excluded.grp, served_at = excluded.served_at

-- name: expire_limit_waiters
DELETE FROM pgqueue.limit_waiter WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.limit_waiter WHERE expires_at < pgqueue.now() @for(UPDATE SKIP LOCKED)
)

-- name: expire_turns
-- A round is over once its queue has no jobs left. The index is read from its end, as in a survey.
DELETE FROM pgqueue.turn WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.turn AS turn WHERE (
        SELECT 1 FROM pgqueue.job @index(pgqueue.job_turn)
        WHERE state = 'available' AND queue = turn.queue AND priority = turn.priority
        ORDER BY grp DESC, run_at DESC LIMIT 1
    ) IS NULL
    @for(UPDATE SKIP LOCKED)
)
