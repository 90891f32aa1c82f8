-- name: schedules_among
SELECT name FROM pgqueue.schedule WHERE name @in(:names)

-- name: schedules
-- Not LIKE, which ignores case on SQLite, nor a range, which depends on the database's collation.
SELECT
    name, timing, spec, args, jitter, start_at, end_at,
    paused, last_run_at, last_job_id, last_skipped_at, next_at IS NOT NULL
FROM pgqueue.schedule
WHERE name > :after AND substr(name, 1, length(CAST(:prefix AS text))) = :prefix
ORDER BY name LIMIT :limit

-- name: pause_schedule
-- Ticks that pass during a pause are not made up for.
UPDATE pgqueue.schedule
SET paused = :paused,
    fired_until = CASE WHEN paused AND fired_until < pgqueue.now() THEN pgqueue.now() ELSE fired_until END,
    gap_from = CASE WHEN paused AND gap_until > pgqueue.now() THEN pgqueue.now() ELSE gap_from END
WHERE name = :name
RETURNING 1

-- name: delete_schedule
DELETE FROM pgqueue.schedule WHERE name = :name RETURNING next_at IS NULL

-- name: count_deleted_schedule
-- Workers watch this count, and bring back the schedules that they declare.
INSERT INTO pgqueue.gate AS gate (scope, name, counter) VALUES ('schedules', 'deleted', 1)
ON CONFLICT (scope, name) DO UPDATE SET counter = gate.counter + 1

-- name: lock_schedule_and_wait
SELECT name, timing, spec, args, jitter, start_at, end_at
FROM pgqueue.schedule WHERE name = :name @for(UPDATE)

-- name: record_firings
-- What a row leaves out stays as it is.
UPDATE pgqueue.schedule
SET next_at = coalesce(due, next_at), declared_next_at = coalesce(declared_due, declared_next_at),
    fired_until = coalesce(new_until, fired_until),
    gap_from = coalesce(new_gap_from, gap_from), gap_until = coalesce(new_gap_until, gap_until),
    last_job_id = coalesce(job, last_job_id),
    last_run_at = CASE WHEN job IS NULL THEN last_run_at ELSE pgqueue.now() END,
    last_skipped_at = CASE WHEN twin IS NULL THEN last_skipped_at ELSE pgqueue.now() END
FROM @rows(
    firing,
    schedule text, due bigint, declared_due bigint, job bigint, twin bigint,
    new_until bigint, new_gap_from bigint, new_gap_until bigint
)
WHERE @join(name, firing.schedule)

-- name: lock_declared_schedules
SELECT name, paused, declared_next_at, fired_until, gap_from, gap_until FROM pgqueue.schedule
WHERE name @in(:names) AND next_at IS NULL
@for(UPDATE SKIP LOCKED)

-- name: lock_due_schedules
SELECT name, timing, spec, args, jitter, start_at, end_at, fired_until, gap_from, gap_until, next_at
FROM pgqueue.schedule
WHERE next_at IS NOT NULL AND NOT paused AND next_at <= pgqueue.now()
ORDER BY next_at LIMIT :limit
@for(UPDATE SKIP LOCKED)

-- name: save_schedules
-- Ticks that a new timing would have had in the past were not missed, and neither were those after
-- an end that has passed. A stored schedule never replaces a declared one, nor the reverse.
INSERT INTO pgqueue.schedule AS schedule (
    name, timing, spec, args, jitter, start_at, end_at, next_at, declared_next_at, fired_until
)
SELECT
    name, timing, spec, args, jitter, start_at, end_at, CASE WHEN :stored THEN next_at END, next_at,
    CAST(:now AS bigint)
FROM @rows(
    given,
    name text, timing text, spec text, args text, jitter bigint, start_at bigint, end_at bigint, next_at bigint
)
WHERE true
ON CONFLICT (name) DO UPDATE SET
    timing = excluded.timing, spec = excluded.spec, args = excluded.args, jitter = excluded.jitter,
    start_at = excluded.start_at, end_at = excluded.end_at,
    (next_at, gap_until, fired_until) = (
        SELECT
            CASE WHEN same_ticks AND schedule.next_at < excluded.next_at THEN schedule.next_at ELSE excluded.next_at END,
            CASE WHEN same_ticks THEN schedule.gap_until ELSE 0 END,
            CASE WHEN same_ticks THEN schedule.fired_until ELSE excluded.fired_until END
        FROM (
            SELECT schedule.timing = excluded.timing
                AND coalesce(schedule.start_at, 0) = coalesce(excluded.start_at, 0)
                AND (schedule.end_at IS NULL OR schedule.end_at = excluded.end_at OR schedule.end_at > excluded.fired_until)
                AS same_ticks
        ) AS change
    )
WHERE (schedule.next_at IS NULL) = (excluded.next_at IS NULL)
RETURNING name

-- name: mark_ticks
-- A job that jitter delays was first due at its tick.
UPDATE pgqueue.job AS job SET first_due_at = tick
FROM @rows(fired, job_id bigint, tick bigint)
WHERE @join(job.id, fired.job_id)

-- name: end_backoffs
-- A job that another transaction has locked is left for the next tick.
UPDATE pgqueue.job AS job SET run_at = due
FROM @rows(twin, job_id bigint, due bigint)
WHERE @join(job.id, twin.job_id) AND job.run_at > twin.due AND job.id @in_query(
    SELECT id FROM pgqueue.job WHERE id @in(:ids) AND state || '' = 'retryable' @for(UPDATE SKIP LOCKED)
)

-- name: begin_ticks
SAVEPOINT ticks

-- name: end_ticks
RELEASE ticks

-- name: recent_worker_infos
SELECT info FROM (
    SELECT id, info FROM pgqueue.worker
    UNION ALL
    SELECT * FROM (SELECT id, info FROM pgqueue.ended_worker ORDER BY id DESC LIMIT :ended) AS ended
) AS workers
ORDER BY id DESC
