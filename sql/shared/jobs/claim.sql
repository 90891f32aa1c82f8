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
SELECT id, worker_id, claim, queue, kind, attempt, max_attempts, crashes
FROM pgqueue.job WHERE state = 'running'
