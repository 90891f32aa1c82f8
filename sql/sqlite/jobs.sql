-- name: insert_job
INSERT INTO pgqueue.job (
    id, args, unique_key, grp, max_attempts, max_attempts_unset, workflow_id, watched, created_at, run_at,
    expires_at, expires_after, state, @options
)
VALUES (
    :id, :args, :key, :group, coalesce(:max_attempts, 25), :max_attempts IS NULL,
    :workflow_id, :workflow_id IS NOT NULL OR :sequence IS NOT NULL,
    :now, coalesce(:run_at, :now + :delay),
    coalesce(:expires_at, CASE WHEN NOT :pending THEN coalesce(:run_at, :now + :delay) + :expires_after END),
    CASE WHEN :pending THEN :expires_after END,
    CASE
        WHEN :pending THEN 'pending'
        WHEN coalesce(:run_at, :now + :delay) > :now THEN 'scheduled'
        ELSE 'available'
    END,
    @options(:{name})
)

-- name: copy_jobs
-- :copies is {id of a new job: {id of a job that is otherwise like it: [args, unique key]}}.
INSERT INTO pgqueue.job (
    id, args, unique_key, grp, max_attempts, max_attempts_unset, workflow_id, watched, created_at, run_at,
    expires_at, expires_after, state, @options
)
SELECT
    CAST(copy.key AS INTEGER), json_extract(copy.value, '$[0]'), json_extract(copy.value, '$[1]'),
    grp, max_attempts, max_attempts_unset, workflow_id, watched, created_at, run_at,
    expires_at, expires_after, state, @options
FROM json_each(:copies) AS original
CROSS JOIN pgqueue.job AS job ON job.id = CAST(original.key AS INTEGER)
CROSS JOIN json_each(original.value) AS copy

-- name: reserve_ids
UPDATE sqlite_sequence SET seq = @next_id(job) - 1 + :count WHERE name = 'pgqueue.job' RETURNING seq

-- name: add_id_counter
INSERT INTO sqlite_sequence (name, seq) VALUES ('pgqueue.job', 0)

-- name: survey
-- As on PostgreSQL.
WITH RECURSIVE queues (name, first) AS (
    SELECT (
        SELECT max(queue) FROM pgqueue.job
        WHERE state = 'available' AND queue >= json_extract(value, '$.first') AND queue < json_extract(value, '$.below')
    ), json_extract(value, '$.first')
    FROM json_each(:rows)
    UNION ALL
    SELECT (SELECT max(queue) FROM pgqueue.job WHERE state = 'available' AND queue >= first AND queue < queues.name), first
    FROM queues WHERE name IS NOT NULL
), kinds (queue, first, kind) AS (
    SELECT page.name, first, (SELECT max(kind) FROM pgqueue.job WHERE state = 'available' AND queue = page.name)
    FROM (SELECT * FROM queues WHERE name IS NOT NULL LIMIT :limit) AS page
    UNION ALL
    SELECT queue, first, (
        SELECT max(kind) FROM pgqueue.job WHERE state = 'available' AND queue = kinds.queue AND kind < kinds.kind
    )
    FROM kinds WHERE kind IS NOT NULL
)
SELECT
    first, queue, kind,
    (SELECT max(priority) FROM pgqueue.job WHERE state = 'available' AND queue = kinds.queue AND kind = kinds.kind),
    CASE WHEN kind IN (SELECT key FROM json_each(:kinds)) THEN 0 ELSE (
        SELECT count(*) FROM (
            SELECT 1 FROM pgqueue.job WHERE state = 'available' AND queue = kinds.queue AND kind = kinds.kind LIMIT :few
        )
    ) END
FROM kinds WHERE kind IS NOT NULL

-- name: lanes
-- As on PostgreSQL. SQLite seeks a row value inclusively and then filters, so naming run_at too is
-- what makes it skip a lane. A plus keeps the value's affinity from spoiling the seek.
WITH RECURSIVE lane (track, n, queue, kind, priority, grp) AS (
    SELECT
        json_extract(value, '$.track'), 0, json_extract(value, '$.queue'), json_extract(value, '$.kind'),
        json_extract(value, '$.priority'), json_extract(value, '$.grp')
    FROM json_each(:rows)
    UNION ALL
    SELECT track, n + 1, lane.queue, lane.kind, next.priority, next.grp
    FROM lane CROSS JOIN pgqueue.job AS next
    WHERE n < :limit AND next.id = CASE WHEN lane.kind IS NULL THEN (
        SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_turn
        WHERE state = 'available' AND queue = lane.queue
            AND (priority, grp, run_at) < (+lane.priority, +lane.grp, -9223372036854775807)
        ORDER BY priority DESC, grp DESC LIMIT 1
    ) ELSE (
        SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_lane
        WHERE state = 'available' AND queue = lane.queue AND kind = lane.kind
            AND (priority, grp, run_at) < (+lane.priority, +lane.grp, -9223372036854775807)
        ORDER BY priority DESC, grp DESC LIMIT 1
    ) END
), head (track, priority, grp, ids) AS MATERIALIZED (
    SELECT track, priority, grp, CASE WHEN lane.kind IS NULL THEN (
        SELECT json_group_array(id) FROM (
            SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_turn
            WHERE state = 'available' AND queue = lane.queue AND priority = lane.priority AND grp = lane.grp
                AND kind IN (SELECT key FROM json_each(:kinds))
            ORDER BY run_at, id LIMIT :few
        )
    ) ELSE (
        SELECT json_group_array(id) FROM (
            SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_lane
            WHERE state = 'available' AND queue = lane.queue AND kind = lane.kind
                AND priority = lane.priority AND grp = lane.grp
            ORDER BY run_at, id LIMIT :few
        )
    ) END
    FROM lane WHERE n > 0
)
SELECT track, head.priority, head.grp, first.run_at, first.id, json_array_length(ids)
FROM head LEFT JOIN pgqueue.job AS first ON first.id = json_extract(ids, '$[0]')

-- name: peek
-- As on PostgreSQL, but from the start of each lane: SQLite keeps no dead entries to skip.
-- A LIMIT cannot depend on the row, so each lane is read as deep as the deepest.
WITH take (n, queue, kind, priority, grp, jobs) AS MATERIALIZED (
    SELECT
        key, json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]'),
        json_extract(value, '$[3]'), json_extract(value, '$[6]')
    FROM json_each(:takes)
)
SELECT job.run_at, job.id, n
FROM take CROSS JOIN json_each(CASE WHEN take.kind = '' THEN (
    SELECT json_group_array(id) FROM (
        SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_turn
        WHERE state = 'available' AND queue = take.queue AND priority = take.priority AND grp = take.grp
            AND kind IN (SELECT key FROM json_each(:kinds))
        ORDER BY run_at, id LIMIT :deepest
    )
) ELSE (
    SELECT json_group_array(id) FROM (
        SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_lane
        WHERE state = 'available' AND queue = take.queue AND kind = take.kind
            AND priority = take.priority AND grp = take.grp
        ORDER BY run_at, id LIMIT :deepest
    )
) END) AS first
CROSS JOIN pgqueue.job AS job ON job.id = first.value
WHERE first.key < take.jobs

-- name: lock_limits
-- The write transaction is the lock.
SELECT value FROM json_each(:scopes)

-- name: claim
UPDATE pgqueue.job
SET state = 'running', worker_id = :worker, claim = :claim, attempt = attempt + 1,
    started_at = pgqueue.now(), at_most_once = :at_most_once, max_attempts_unset = NULL,
    max_attempts = CASE WHEN max_attempts_unset THEN :most ELSE max_attempts END
WHERE id @in(:ids)

-- name: with_attempts_unset
SELECT id FROM pgqueue.job WHERE id @in(:ids) AND max_attempts_unset

-- name: may_claim
-- The log must have every change of the rules since version :rules, for the next two to check.
SELECT 1
WHERE (
    SELECT counter - :rules = (SELECT count(*) FROM pgqueue.rule_change WHERE version > :rules)
    FROM pgqueue.gate WHERE scope = 'rules'
)
    AND (SELECT NOT lost AND release >= @oldest_release FROM pgqueue.worker WHERE id = :worker)

-- name: read_lane
-- What a claim will return. SQLite keeps no dead index entries, so it needs no position to begin at.
SELECT run_at, id, :n, attempt + 1, @claimed_columns
FROM pgqueue.job INDEXED BY pgqueue.job_lane
WHERE state = 'available' AND queue = :queue AND kind = :kind AND priority = :priority AND grp = :group
    AND run_at <= pgqueue.now() AND NOT EXISTS (
        SELECT 1 FROM pgqueue.rule_change AS change
        WHERE version > :rules AND coalesce(change.queue = :queue, true) AND coalesce(change.grp = :group, true)
    )
ORDER BY run_at, id

-- name: read_mixed_lane
-- What a claim will return. SQLite keeps no dead index entries, so it needs no position to begin at.
SELECT run_at, id, :n, attempt + 1, @claimed_columns
FROM pgqueue.job INDEXED BY pgqueue.job_turn
WHERE state = 'available' AND queue = :queue AND priority = :priority AND grp = :group
    AND run_at <= pgqueue.now() AND NOT EXISTS (
        SELECT 1 FROM pgqueue.rule_change AS change
        WHERE version > :rules AND coalesce(change.queue = :queue, true) AND coalesce(change.grp = :group, true)
    )
ORDER BY run_at, id

-- name: archive_completed
INSERT INTO pgqueue.history (
    @job_columns, run_at, first_due_at, expires_at, attempt, max_attempts, watched, worker_id,
    claim, errors, snoozes, crashes, state, finished_at
)
SELECT
    @job_columns, run_at, first_due_at, expires_at, attempt, max_attempts, watched, worker_id,
    claim, errors, snoozes, 0, 'completed', pgqueue.now()
FROM pgqueue.job WHERE id @in(:ids)

-- name: completable
-- Jobs that must outlive a queue's "keep nothing", or that are to be erased, are left to finish.
SELECT count(*), json_group_array(id), max(watched OR parent_id IS NOT NULL) FROM pgqueue.job
WHERE id @in(:ids) AND worker_id = :worker AND claim = :claim
    AND (:keep OR (
        NOT watched AND coalesce(unique_key, parent_id, wait, workflow_id) IS NULL
        AND NOT EXISTS (SELECT 1 FROM pgqueue.note WHERE job_id = id)
        AND NOT EXISTS (SELECT 1 FROM pgqueue.edge WHERE child_id = id)
    ))
    AND id NOT IN (SELECT job_id FROM pgqueue.cancellation WHERE erase)

-- name: post_completed
INSERT INTO pgqueue.settler_inbox (job_id, workflow_id, sequence, durable_id)
SELECT id, CASE WHEN awaits IS NULL THEN workflow_id END, sequence, NULL FROM pgqueue.job
WHERE id @in(:ids) AND watched
UNION ALL
SELECT DISTINCT NULL, NULL, NULL, parent_id + 0 FROM pgqueue.job WHERE id @in(:ids) AND parent_id + 0 > 0

-- name: save_output
UPDATE pgqueue.history SET output = :output WHERE id = :id

-- name: tally_completed
INSERT INTO pgqueue.tally (at, state, queue, kind, kept, ended, waited)
SELECT pgqueue.now(), 'completed', queue, kind, count(*) * :keep, count(*), sum((started_at - run_at) / 1000)
FROM pgqueue.job WHERE id @in(:ids) GROUP BY queue, kind

-- name: share_cancelling
-- The write transaction has the only lock there is.
SELECT 1

-- name: lock_cancelling
-- The write transaction has the only lock there is.
SELECT 1

-- name: timer_kinds
-- The next queues and kinds that have timers, and whether any is due: one index probe for each.
-- SQLite seeks a row value inclusively and then filters. Naming run_at too makes it skip the kind.
WITH RECURSIVE head (n, queue, kind, run_at) AS (
    SELECT 0, :queue, :kind, 0
    UNION ALL
    SELECT n + 1, next.queue, next.kind, next.run_at
    FROM head CROSS JOIN pgqueue.job AS next
    WHERE n < :limit AND next.id = (
        SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_timer_kind
        WHERE state IN ('scheduled', 'retryable')
            AND (queue, kind, run_at) > (+head.queue, +head.kind, 9223372036854775807)
        ORDER BY queue, kind, run_at LIMIT 1
    )
)
SELECT queue, kind, run_at <= pgqueue.now() FROM head WHERE n > 0

-- name: promote_kinds
UPDATE pgqueue.job SET state = 'available'
WHERE id IN (
    SELECT due.id FROM json_each(:rows) AS given CROSS JOIN pgqueue.job AS due
    WHERE due.id IN (
        SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_timer_kind
        WHERE state IN ('scheduled', 'retryable') AND queue = json_extract(given.value, '$.queue')
            AND kind = json_extract(given.value, '$.kind') AND run_at <= pgqueue.now()
        ORDER BY run_at LIMIT :each
    )
)
RETURNING state, queue, priority, grp, kind, run_at

-- name: reindex_tags
-- A job that the index has not reached is left to the leader, which fills it in the order of the ids.
INSERT INTO pgqueue.tag (tag, id)
SELECT value, :id FROM json_each(:tags) WHERE :id <= (SELECT max(id) FROM pgqueue.tag)
