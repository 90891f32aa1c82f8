-- name: promote
UPDATE pgqueue.job SET state = 'available'
WHERE id @in_query(
    SELECT id FROM pgqueue.job @index(pgqueue.job_timer)
    WHERE state IN ('scheduled', 'retryable') AND run_at <= pgqueue.now()
    ORDER BY run_at LIMIT :limit @for(UPDATE SKIP LOCKED)
)
RETURNING state, queue, priority, grp, kind, run_at

-- name: lock_expired_jobs
SELECT id FROM pgqueue.job @index(pgqueue.job_expiry)
WHERE expires_at <= (SELECT pgqueue.now()) AND state || '' <> 'running'
ORDER BY expires_at LIMIT :limit @for(UPDATE SKIP LOCKED)

-- name: times_ahead
-- The clock, and the latest heartbeat, start, tick and due time. Any of these that is ahead of the
-- clock holds work up. A schedule is left out if its next look comes before its gap ends.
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

-- name: rewind_jobs
-- Makes available jobs with a future time due now. It spares a job whose time its enqueuer may have
-- chosen: one that was not enqueued in the future, has never started, and waited for no other job.
UPDATE pgqueue.job
SET run_at = pgqueue.now(),
    created_at = CASE WHEN run_at = created_at THEN pgqueue.now() ELSE created_at END,
    first_due_at = CASE WHEN run_at = created_at THEN first_due_at ELSE coalesce(first_due_at, run_at) END
WHERE id @in_query(
    SELECT id FROM pgqueue.job AS job
    WHERE state = 'available' AND run_at > pgqueue.now() AND (
        created_at > pgqueue.now() OR coalesce(started_at, workflow_id, parent_id) IS NOT NULL
        OR sequence IS NOT NULL OR (SELECT true FROM pgqueue.edge WHERE child_id = job.id LIMIT 1)
    )
    @for(UPDATE SKIP LOCKED)
)

-- name: rewind_schedules
-- A tick that has fired does not fire again. A schedule that has never fired counts its ticks from
-- now.
UPDATE pgqueue.schedule
SET next_at = CASE WHEN next_at IS NOT NULL THEN pgqueue.now() END,
    fired_until = CASE WHEN coalesce(last_run_at, last_skipped_at) IS NULL THEN pgqueue.now() ELSE fired_until END
WHERE name @in_query(SELECT name FROM pgqueue.schedule WHERE fired_until > pgqueue.now() @for(UPDATE SKIP LOCKED))

-- name: rewind_starts
UPDATE pgqueue.rate_start
SET recorded_at = pgqueue.now(), expires_at = expires_at - recorded_at + pgqueue.now()
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.rate_start WHERE recorded_at > pgqueue.now() @for(UPDATE SKIP LOCKED)
)

-- name: rewind_workers
UPDATE pgqueue.worker
SET heartbeat_at = pgqueue.now(), expires_at = expires_at - heartbeat_at + pgqueue.now(), overdue_since = NULL
WHERE id @in_query(SELECT id FROM pgqueue.worker WHERE heartbeat_at > pgqueue.now() @for(UPDATE SKIP LOCKED))

-- name: time_to_next_moment
-- The time until a job is due, a wait times out, a job expires, or a hold ends.
SELECT min(at) - pgqueue.now() FROM (
    SELECT min(run_at) AS at FROM pgqueue.job WHERE state IN ('scheduled', 'retryable')
    UNION ALL
    SELECT min(due_at) FROM pgqueue.signal_wait WHERE due_at IS NOT NULL
    UNION ALL
    SELECT min(expires_at) FROM pgqueue.job WHERE expires_at IS NOT NULL AND state <> 'running'
    UNION ALL
    SELECT min(ends_at) FROM (
        SELECT CASE WHEN topic = 'pause' THEN CAST(nullif(value, '') AS bigint) END AS ends_at FROM pgqueue.rule
    ) AS hold
    WHERE ends_at > pgqueue.now()
) AS moment
