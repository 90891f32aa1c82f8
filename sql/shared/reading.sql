-- ==== reading/counts.py ====

-- name: queues
-- The first queues with jobs in one waiting state. It skips from one to the next, with one index probe.
WITH RECURSIVE queues (name, place) AS (
    SELECT (
        SELECT queue FROM pgqueue.job WHERE state <> 'running' AND state = :state
        ORDER BY queue LIMIT 1
    ), 1
    UNION ALL
    SELECT (
        SELECT queue FROM pgqueue.job WHERE state <> 'running' AND state = :state AND queue > queues.name
        ORDER BY queue LIMIT 1
    ), place + 1
    FROM queues WHERE name IS NOT NULL AND place < :limit
)
SELECT name FROM queues WHERE name IS NOT NULL

-- name: backlog_exceeds
SELECT 1 FROM pgqueue.job LIMIT 1 OFFSET :jobs

-- name: count_backlog
-- From the two indexes: the table keeps the size of its largest backlog, even once it is empty.
SELECT state, queue, kind, count(*), min(run_at) FROM pgqueue.job WHERE state <> 'running'
GROUP BY state, queue, kind
UNION ALL
SELECT state, queue, kind, count(*), min(run_at) FROM pgqueue.job WHERE state = 'running'
GROUP BY state, queue, kind

-- name: count_running
SELECT state, queue, kind, count(*), min(run_at) FROM pgqueue.job WHERE state = 'running'
GROUP BY state, queue, kind

-- name: activity
SELECT minute, state, CAST(sum(jobs) AS bigint), CAST(sum(waited) AS bigint)
FROM (
    SELECT minute, queue, state, jobs, waited FROM pgqueue.activity WHERE minute >= :since
    UNION ALL
    SELECT at / 60000000 * 60000000, queue, state, ended, waited FROM pgqueue.tally WHERE at >= :since
) AS cell
WHERE coalesce(queue = :queue, true)
GROUP BY minute, state

-- name: totals
SELECT state, queue, kind, CAST(sum(kept) AS bigint)
FROM (
    SELECT state, queue, kind, kept FROM pgqueue.total
    UNION ALL
    SELECT state, queue, kind, kept FROM pgqueue.tally
) AS cell
WHERE (:any_queue OR queue @in(:queues)) AND (:any_kind OR kind @in(:kinds))
GROUP BY state, queue, kind HAVING sum(kept) > 0

-- name: count_queues
-- The next jobs in the order of the index, which holds every column that is named.
SELECT state, queue, kind, count(*), min(run_at)
FROM (
    SELECT state, queue, kind, run_at FROM pgqueue.job
    WHERE state <> 'running' AND state = :state AND queue > :after
    ORDER BY queue, kind LIMIT :limit
) AS job
GROUP BY state, queue, kind ORDER BY queue

-- name: count_groups
SELECT grp, count(*), min(run_at) FROM pgqueue.job WHERE state = 'available' AND grp <> ''
GROUP BY grp ORDER BY count(*) DESC, grp LIMIT :limit

-- name: running_in_groups
SELECT queue, kind, grp, count(*) FROM pgqueue.job WHERE state = 'running' AND grp || '' <> ''
GROUP BY queue, kind, grp

-- name: count_group
-- Reads no more than the group's oldest jobs, and tells how many those were.
SELECT count(*), count(*) FILTER (WHERE state = 'available'), min(run_at) FILTER (WHERE state = 'available')
FROM (
    SELECT state, run_at FROM pgqueue.job WHERE grp <> '' AND grp = :group ORDER BY id LIMIT :limit
) AS oldest

-- ==== reading/failures.py ====

-- name: failure
SELECT
    job_id, cancelled, attempt, max_attempts, crashes, snoozes, worker_id, run_at, started_at, expires_at,
    finished_at
FROM pgqueue.failure WHERE hook_id = :hook

-- name: later_steps
SELECT name FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND ended_at > :ended_at

-- ==== reading/indexed.py ====

-- name: next_due
SELECT run_at - pgqueue.now() FROM pgqueue.job @index(pgqueue.job_timer)
WHERE state IN ('scheduled', 'retryable') AND run_at <= pgqueue.now() + :within
    AND (:any_queue OR queue @in(:queues)) AND (:any_kind OR kind @in(:kinds))
    AND (:unreadable OR unreadable_since IS NULL)
    AND queue NOT IN (
        SELECT name FROM pgqueue.rule
        WHERE topic = 'pause' AND coalesce(
            CASE WHEN topic = 'pause' THEN CAST(nullif(value, '') AS bigint) END > pgqueue.now() + :within, true
        )
    )
ORDER BY run_at LIMIT 1

-- name: next_timeout
SELECT due_at - pgqueue.now() FROM pgqueue.signal_wait
WHERE due_at <= pgqueue.now() + :within AND (
    SELECT true FROM pgqueue.job
    WHERE id @probe(job_id) AND (:any_queue OR queue || '' @in(:queues)) AND (:any_kind OR kind || '' @in(:kinds))
    ORDER BY id
)
ORDER BY due_at LIMIT 1

-- name: cell_ids
SELECT id FROM pgqueue.history
WHERE state = :state AND queue = :queue AND @kind_before(:before_id)
ORDER BY kind DESC, id DESC LIMIT :limit

-- name: cell_ids_with_error
SELECT id FROM pgqueue.history
WHERE state = :state AND queue = :queue AND @kind_before(:before_id)
    AND state <> 'completed' AND error = :error
ORDER BY kind DESC, id DESC LIMIT :limit

-- name: headlines
SELECT id, error FROM pgqueue.history WHERE id @in(:ids) ORDER BY id

-- ==== reading/read.py ====

-- name: records
-- One snapshot, so that a job which is just moving between the tables is seen in one.
-- A value that is too large stays unread, and comes as its start and its size.
SELECT
    id, state, attempt, max_attempts, crashes, errors, grp,
    workflow_id, worker_id, created_at, coalesce(first_due_at, run_at), run_at, started_at,
    CAST(NULL AS bigint), CASE WHEN @bytes(args) <= :max_bytes THEN args ELSE substr(args, 1, CAST(:header AS integer)) END, @bytes(args),
    NULL, CAST(NULL AS integer), (SELECT true FROM pgqueue.cancellation WHERE job_id = id) IS NOT NULL,
    expires_at, snoozes, unreadable_since IS NOT NULL, false, @options
FROM pgqueue.job WHERE id @in(:ids)
UNION ALL
SELECT
    id, state, attempt, max_attempts, crashes, errors, grp,
    workflow_id, worker_id, created_at, coalesce(first_due_at, run_at), run_at, started_at,
    finished_at, CASE WHEN @bytes(args) <= :max_bytes THEN args ELSE substr(args, 1, CAST(:header AS integer)) END, @bytes(args),
    CASE WHEN @bytes(output) <= :max_bytes THEN output ELSE substr(output, 1, CAST(:header AS integer)) END, @bytes(output), false,
    expires_at, snoozes, false, state = 'completed' AND error IS NOT NULL, @options
FROM pgqueue.history WHERE id @in(:ids)

-- name: notes
SELECT
    job_id, topic, name,
    CASE WHEN state = 'unstorable' THEN NULL WHEN topic IN ('progress', 'log') OR @bytes(body) <= :max_bytes THEN body ELSE substr(body, 1, CAST(:header AS integer)) END, @bytes(body)
FROM pgqueue.note WHERE job_id @in(:ids) AND coalesce(sort, 'step') IN ('step', 'published')
ORDER BY job_id, coalesce(place, 0), name

-- name: published
SELECT name, body FROM pgqueue.note WHERE job_id = :id AND topic = 'published' ORDER BY name

-- name: parents
SELECT child_id, parent_id FROM pgqueue.edge WHERE child_id @in(:ids)

-- name: now
SELECT pgqueue.now()

-- name: states
-- One snapshot, so that a job which is just moving between the tables is seen in one.
-- The order picks the primary key over another index that merely contains the id.
SELECT id, state, queue FROM pgqueue.job WHERE id @in(:ids)
UNION ALL
SELECT * FROM (SELECT id, state, queue FROM pgqueue.history WHERE id @in(:ids) ORDER BY id) AS ended

-- name: workflows
-- The state is worked out as `WorkflowRecord.state` does it.
SELECT id, name, created_at FROM pgqueue.workflow AS workflow
WHERE id < :before_id
    AND (:name = '' OR replace(@lower(name), @lower(CAST(:name AS text)), '') <> @lower(name))
    AND (:state = '' OR :state = coalesce(
        (SELECT 'dead' FROM pgqueue.history WHERE workflow_id = workflow.id AND state = 'dead' ORDER BY name LIMIT 1),
        (SELECT 'running' FROM pgqueue.job WHERE workflow_id = workflow.id ORDER BY name LIMIT 1),
        (
            SELECT 'cancelled' FROM pgqueue.history
            WHERE workflow_id = workflow.id AND state = 'cancelled' AND coalesce(awaits, '') <> 'failure'
            ORDER BY name LIMIT 1
        ),
        'completed'
    ))
ORDER BY id DESC LIMIT :limit

-- name: workflow_counts
SELECT workflow_id, state, awaits, count(*)
FROM (
    SELECT workflow_id, state, awaits FROM pgqueue.job WHERE workflow_id @in(:ids)
    UNION ALL
    SELECT workflow_id, state, awaits FROM pgqueue.history WHERE workflow_id @in(:ids)
) AS job
GROUP BY workflow_id, state, awaits

-- name: workflow_jobs
SELECT name, id FROM pgqueue.job WHERE workflow_id = :workflow AND name @in(:names)
UNION ALL
SELECT name, id FROM pgqueue.history
WHERE workflow_id = :workflow AND state IN ('completed', 'cancelled', 'dead') AND name @in(:names)

-- name: parent_outputs
SELECT id, name, output, error IS NOT NULL FROM pgqueue.history
WHERE id @in_query(SELECT parent_id FROM pgqueue.edge WHERE child_id = :id) AND state || '' = 'completed'
UNION ALL
SELECT id, name, output, error IS NOT NULL FROM pgqueue.history
WHERE workflow_id = (SELECT workflow_id FROM pgqueue.job WHERE id = :id AND awaits IS NOT NULL)
    AND state || '' = 'completed' AND awaits IS NULL
ORDER BY id

-- ==== reading/search.py ====

-- name: newest_below
SELECT * FROM (SELECT id, created_at FROM pgqueue.job WHERE id < :before ORDER BY id DESC LIMIT 1) AS live
UNION ALL
SELECT * FROM (SELECT id, created_at FROM pgqueue.history WHERE id < :before ORDER BY id DESC LIMIT 1) AS ended

-- name: contents
SELECT id, kind, args, meta, tags, errors FROM pgqueue.job WHERE id @in(:ids)
UNION ALL
SELECT * FROM (SELECT id, kind, args, meta, tags, errors FROM pgqueue.history WHERE id @in(:ids) ORDER BY id) AS ended

-- ==== reading/statistics.py ====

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
