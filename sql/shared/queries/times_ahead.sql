-- The clock, and the latest of each sort of time that should never be after it. A schedule that
-- will next be looked at within its gap is not held up.
SELECT
    pgqueue.now(),
    (SELECT max(heartbeat_at) FROM pgqueue.worker),
    (SELECT recorded_at FROM pgqueue.rate_start ORDER BY expires_at DESC LIMIT 1),
    (SELECT max(fired_until) FROM pgqueue.schedule WHERE gap_until <= coalesce(next_at, pgqueue.now())),
    (
        SELECT max(run_at)
        FROM (SELECT state, created_at, run_at, started_at FROM pgqueue.job ORDER BY id DESC LIMIT :newest) AS job
        WHERE state = 'available' AND (created_at > pgqueue.now() OR started_at IS NOT NULL)
    )
