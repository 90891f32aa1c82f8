-- name: register
INSERT INTO pgqueue.worker (id, name, info, release, started_at, heartbeat_at, expires_at)
SELECT @next_id(worker), :name, :info, :release, pgqueue.now(), pgqueue.now(), pgqueue.now() + :lease
WHERE :release >= @oldest_release
    AND (:keyed OR NOT EXISTS (SELECT 1 FROM pgqueue.encryption WHERE name = 'required'))
RETURNING id

-- name: oldest_release
SELECT @oldest_release

-- name: heartbeat
-- It returns the operator's order, if there is one. An order to stop outranks any other.
-- A worker also learns here that it has become too old, so no migration may break this statement.
UPDATE pgqueue.worker
SET heartbeat_at = pgqueue.now(), expires_at = pgqueue.now() + :lease, state = :state, stuck = :stuck,
    overdue_since = NULL, info = coalesce(:info, info), listening = CAST(:listening AS integer)
WHERE id = :worker AND NOT lost
RETURNING (
    SELECT coalesce(max(wanted) FILTER (WHERE wanted = 'stop'), max(wanted))
    FROM pgqueue.worker_order WHERE worker_id = :worker
), @oldest_release

-- name: order_workers
-- An order is not kept in the worker's row. The caller's transaction would lock that row, and so
-- keep the worker from renewing its lease.
INSERT INTO pgqueue.worker_order (worker_id, wanted)
SELECT id, :wanted FROM pgqueue.worker WHERE NOT lost AND (:all OR id = :worker) ORDER BY id
ON CONFLICT (worker_id, wanted) DO UPDATE SET wanted = excluded.wanted
RETURNING worker_id

-- name: set_trial
-- Two workers may both succeed at once. That is harmless, as each runs its suspect in its own
-- process.
UPDATE pgqueue.worker SET trying = CAST(:job AS bigint)
WHERE id = :worker AND NOT lost AND (
    CAST(:job AS bigint) IS NULL
    OR NOT EXISTS (SELECT 1 FROM pgqueue.worker WHERE trying IS NOT NULL AND id <> :worker)
)
RETURNING 1

-- name: overdue_workers
SELECT 1 FROM pgqueue.worker WHERE lost OR coalesce(name = :name, expires_at < pgqueue.now() AND heartbeat_at < :silent_since) LIMIT 1

-- name: declare_lost
-- An outage makes every lease expire at once. So unless the caller is sure, a worker is first
-- marked as overdue, and is lost only if it is still overdue most of a lease later. That time must
-- have passed by the caller's :now too, or a leap of the clock would count as the wait. A lost
-- worker's row stays until its jobs are rescued, since it tells why they were lost.
UPDATE pgqueue.worker
SET overdue_since = CASE WHEN overdue_since < pgqueue.now() THEN overdue_since ELSE pgqueue.now() END,
    lost = lost OR expires_at BETWEEN :sure_since AND :now OR coalesce(
        overdue_since + (expires_at - heartbeat_at) * 4 / 5
            < CASE WHEN :now < pgqueue.now() THEN :now ELSE pgqueue.now() END,
        false
    )
WHERE id @in_query(
    SELECT id FROM pgqueue.worker
    WHERE lost OR coalesce(name = :name, expires_at < pgqueue.now() AND heartbeat_at < :silent_since)
    @for(UPDATE SKIP LOCKED)
)
RETURNING lost

-- name: record_endings
-- A worker that is lost before its lease has run out was released by whoever saw its process exit.
INSERT INTO pgqueue.ended_worker (id, name, info, ending, started_at, ended_at)
SELECT
    id, name, info,
    CASE
        WHEN NOT lost THEN 'stopped'
        WHEN stuck <> '[]' THEN 'stuck'
        WHEN state = 'stopping' THEN 'interrupted'
        WHEN expires_at >= pgqueue.now() THEN 'crashed'
        ELSE 'lost'
    END,
    started_at, pgqueue.now()
FROM pgqueue.worker WHERE id @in(:ids) ORDER BY id
ON CONFLICT (id) DO NOTHING

-- name: forget_workers
DELETE FROM pgqueue.worker WHERE id @in(:ids)

-- name: lead
-- A leader resigns by removing its worker's row.
UPDATE pgqueue.leader AS leader
SET term = term + CASE WHEN worker_id = :worker THEN 0 ELSE 1 END,
    worker_id = :worker, expires_at = pgqueue.now() + :lease
WHERE id = 1 AND (
    worker_id = :worker OR expires_at <= pgqueue.now()
    OR (SELECT true FROM pgqueue.worker AS worker WHERE worker.id = leader.worker_id AND NOT lost) IS NULL
)
RETURNING term

-- name: pulse
SELECT
    pgqueue.now(),
    (
        SELECT counter FROM pgqueue.gate WHERE scope = 'rules' AND (SELECT true FROM pgqueue.leader WHERE id = 1)
            AND counter >= (SELECT coalesce(max(version), 0) FROM pgqueue.rule_change)
    ),
    (SELECT true FROM pgqueue.cancellation LIMIT 1),
    (
        SELECT run_at FROM pgqueue.job @index(pgqueue.job_timer)
        WHERE state IN ('scheduled', 'retryable') ORDER BY run_at LIMIT 1
    ),
    (SELECT place FROM pgqueue.settler_inbox ORDER BY place LIMIT 1),
    (SELECT next_at FROM pgqueue.schedule WHERE next_at IS NOT NULL AND NOT paused ORDER BY next_at LIMIT 1),
    (SELECT counter FROM pgqueue.gate WHERE scope = 'schedules' AND name = 'deleted'),
    (
        SELECT expires_at FROM pgqueue.job @index(pgqueue.job_expiry)
        WHERE expires_at IS NOT NULL AND state || '' <> 'running' ORDER BY expires_at LIMIT 1
    ),
    (SELECT due_at FROM pgqueue.signal_wait WHERE due_at IS NOT NULL ORDER BY due_at LIMIT 1),
    max(id) FILTER (
        WHERE NOT lost AND id = (SELECT worker_id FROM pgqueue.leader WHERE expires_at > pgqueue.now())
    ),
    min(CASE WHEN lost THEN 0 ELSE expires_at END),
    sum(id) FILTER (WHERE listens) || ' ' || sum(listening) FILTER (WHERE listens)
FROM (
    SELECT id, lost, expires_at, listening,
        listening > 0 AND state = 'running' AND NOT lost AND heartbeat_at > pgqueue.now() - :silence AS listens
    FROM pgqueue.worker
) AS worker

-- name: listeners
SELECT id, info FROM pgqueue.worker
WHERE listening > 0 AND state = 'running' AND NOT lost AND heartbeat_at > pgqueue.now() - :silence

-- name: restore_leader
INSERT INTO pgqueue.leader (id, worker_id, term, expires_at) VALUES (1, 0, 0, 0) ON CONFLICT DO NOTHING

-- name: cancellations
SELECT job_id FROM pgqueue.cancellation

-- name: workers
SELECT
    id, name, state, lost, expires_at >= pgqueue.now(), started_at, heartbeat_at, stuck, trying, info,
    id = (SELECT worker_id FROM pgqueue.leader WHERE expires_at > pgqueue.now()),
    (
        SELECT coalesce(max(wanted) FILTER (WHERE wanted = 'stop'), max(wanted))
        FROM pgqueue.worker_order WHERE worker_id = worker.id
    )
FROM pgqueue.worker AS worker ORDER BY id

-- name: record_rescues
INSERT INTO pgqueue.rescue (worker_id, job_id, attempt, state, at)
SELECT worker, job, attempt, state, pgqueue.now()
FROM @rows(rescued, worker bigint, job bigint, attempt integer, state text)
WHERE true
ON CONFLICT (worker_id, job_id) DO NOTHING

-- name: record_exit
-- Only a worker that ended in the last minute is updated, since its name may have been used before.
UPDATE pgqueue.ended_worker SET exit = :exit
WHERE name = :name AND ended_at > pgqueue.now() - 60000000 AND ending <> 'stopped' AND exit IS NULL

-- name: recent_endings
-- The workers that ended in the last day. Failures come first, so that clean stops cannot crowd
-- them out.
SELECT id FROM pgqueue.ended_worker WHERE ended_at > pgqueue.now() - 86400000000
ORDER BY ending IN ('stopped', 'interrupted'), ended_at DESC LIMIT :limit

-- name: rescued_from
SELECT worker_id FROM pgqueue.rescue WHERE job_id = :job

-- name: ended_workers
SELECT id, name, info, ending, exit, started_at, ended_at
FROM pgqueue.ended_worker WHERE id @in(:ids) ORDER BY ended_at DESC, id DESC

-- name: rescues
SELECT worker_id, job_id, attempt, state FROM pgqueue.rescue WHERE worker_id @in(:ids)
ORDER BY worker_id, job_id
