-- name: announce
SELECT count(pgqueue.announce(queue, lane)) FROM @rows(notice, queue text, lane text)

-- name: announce_busy
-- Unlike other notices, this one is never left out.
SELECT 1 FROM pg_notify('pgqueue.jobs', 'busy ' || CAST(:worker AS bigint))

-- name: insert_jobs
-- A column comes as one value for all jobs, or as a line for each, which is the cheapest form to
-- build and to split. Names and compact JSON hold no line end. Ids rise in the order of the lines.
-- In a select list, unnest streams its rows; in FROM, it would store each column's first.
WITH inserted AS (
    INSERT INTO pgqueue.job (
        id, args, unique_key, grp, max_attempts, max_attempts_unset, workflow_id, watched, created_at,
        run_at, expires_at, expires_after, state, @options
    )
    SELECT
        coalesce(id::bigint, nextval('pgqueue.job_id')), args, key,
        coalesce(grp, :group, ''), coalesce(max_attempts::integer, :max_attempts, 25),
        coalesce(max_attempts::integer, :max_attempts) IS NULL,
        CAST(:workflow_id AS bigint),
        CAST(:workflow_id AS bigint) IS NOT NULL OR coalesce(sequence, :sequence) IS NOT NULL,
        now, due,
        coalesce(expires_at::bigint, :expires_at, CASE WHEN NOT is_pending THEN due + lifetime END),
        CASE WHEN is_pending THEN lifetime END,
        CASE
            WHEN is_pending THEN 'pending'
            WHEN due > now THEN 'scheduled'
            ELSE 'available'
        END,
        @options(coalesce({name}::{type}, :{name}))
    FROM (
        SELECT
            unnest(string_to_array(:each_id, E'\n')) AS id,
            unnest(string_to_array(:each_args, E'\n')) AS args,
            unnest(string_to_array(:each_key, E'\n', '')) AS key,
            unnest(string_to_array(:each_group, E'\n')) AS grp,
            unnest(string_to_array(:each_max_attempts, E'\n', '')) AS max_attempts,
            unnest(string_to_array(:each_delay, E'\n')) AS delay,
            unnest(string_to_array(:each_run_at, E'\n', '')) AS run_at,
            unnest(string_to_array(:each_starts_pending, E'\n')) AS pending,
            unnest(string_to_array(:each_expires_at, E'\n', '')) AS expires_at,
            unnest(string_to_array(:each_expires_after, E'\n', '')) AS expires_after,
            @options(unnest(string_to_array(:each_{name}, E'\n', '')) AS {name})
    ) AS line,
    LATERAL (SELECT (SELECT pgqueue.now()) AS now) AS clock,
    LATERAL (
        SELECT coalesce(run_at::bigint, :run_at, now + coalesce(delay::bigint, :delay)) AS due,
            coalesce(pending::boolean, :starts_pending) AS is_pending,
            coalesce(expires_after::bigint, :expires_after) AS lifetime
    ) AS timing
    RETURNING id, run_at, state
)
SELECT array_to_json(array_agg(id))::text, min(run_at) FILTER (WHERE state = 'available')
FROM inserted

-- name: insert_plain_job
-- The usual enqueue. It is a function so that its plan is kept even where statements are not
-- prepared: under Django, and behind a pooler.
SELECT pgqueue.insert_job(
    :kind, :queue, :priority, :group, :max_attempts, :args, :tags, :meta,
    :delay, :run_at, :expires_at, :expires_after, :lane, :commits
)

-- name: reserve_ids
-- The ids are drawn before the insert whose trigger would repair the sequence.
SELECT array_to_json(array_agg(nextval('pgqueue.job_id')))::text FROM generate_series(1, :count)
WHERE (SELECT pgqueue.repair_ids('job')) IS NOT NULL

-- name: survey
-- The queues that have available jobs, and the kinds of each. It skips from one to the next, so its
-- cost does not depend on how many jobs or groups they hold. It goes backwards, since the index
-- entries of the jobs that have been claimed come first. The limits keep the planner's estimate of
-- its cost low: on a caller's connection, a high one would have it compiled at every call.
WITH RECURSIVE queues (name, first) AS (
    SELECT (
        SELECT queue FROM pgqueue.job
        WHERE state <> 'running' AND state = (SELECT 'available') AND queue >= span.first AND queue < span.below
        ORDER BY queue DESC LIMIT 1
    ), first
    FROM (SELECT * FROM json_to_recordset(:rows) AS span (first text, below text) LIMIT :spans) AS span
    UNION ALL
    SELECT (
        SELECT queue FROM pgqueue.job
        WHERE state <> 'running' AND state = (SELECT 'available') AND queue >= first AND queue < queues.name
        ORDER BY queue DESC LIMIT 1
    ), first
    FROM queues WHERE name IS NOT NULL
), kinds (queue, first, kind, priority) AS (
    SELECT name, first, last.*
    FROM (SELECT * FROM queues WHERE name IS NOT NULL LIMIT (SELECT CAST(:limit AS integer))) AS page, LATERAL (
        SELECT kind, priority FROM pgqueue.job
        WHERE state <> 'running' AND state = (SELECT 'available') AND queue = page.name
        ORDER BY kind DESC, priority DESC LIMIT 1
    ) AS last
    UNION ALL
    SELECT queue, first, next.*
    FROM kinds, LATERAL (
        SELECT kind, priority FROM pgqueue.job
        WHERE state <> 'running' AND state = (SELECT 'available') AND queue = kinds.queue AND kind < kinds.kind
        ORDER BY kind DESC, priority DESC LIMIT 1
    ) AS next
)
SELECT first, queue, kind, priority, CASE WHEN CAST(:kinds AS jsonb) ? kind THEN 0 ELSE (
    SELECT count(*) FROM (
        SELECT 1 FROM pgqueue.job
        WHERE state <> 'running' AND state = (SELECT 'available') AND queue = kinds.queue AND kind = kinds.kind
        ORDER BY priority DESC, grp DESC LIMIT :few
    ) AS job
) END
FROM kinds

-- name: lanes
-- A page of each track's lanes, with each lane's first job and its size up to :few. A track with no
-- kind is read from the index across kinds. Each walk begins at a made-up lane, numbered 0.
WITH RECURSIVE lane (track, n, queue, kind, priority, grp) AS (
    SELECT track, 0, queue, kind, priority, grp COLLATE "C"
    FROM (
        SELECT * FROM json_to_recordset(:rows) AS page (track integer, queue text, kind text, priority bigint, grp text)
        LIMIT :pages  -- for the planner's estimate, as in survey
    ) AS page
    UNION ALL
    SELECT track, n + 1, lane.queue, lane.kind, next.*
    FROM lane, LATERAL (
        (
            SELECT priority::bigint, grp FROM pgqueue.job
            WHERE lane.kind IS NULL AND state = 'available' AND queue = lane.queue
                AND (priority, grp) < (lane.priority, lane.grp)
            ORDER BY job.priority DESC, grp DESC LIMIT 1
        ) UNION ALL (
            SELECT priority::bigint, grp FROM pgqueue.job
            WHERE lane.kind IS NOT NULL AND state <> 'running' AND state = (SELECT 'available')
                AND queue = lane.queue AND kind = lane.kind AND (priority, grp) < (lane.priority, lane.grp)
            ORDER BY job.priority DESC, grp DESC LIMIT 1
        )
    ) AS next
    WHERE n < :limit
)
SELECT track, priority, grp, head.position[1], head.position[2], head.size
FROM lane, LATERAL (
    SELECT min(ARRAY[run_at, id]) AS position, count(*) AS size
    FROM (
        (
            SELECT run_at, id FROM pgqueue.job
            WHERE lane.kind IS NULL AND state = 'available' AND queue = lane.queue
                AND priority = lane.priority AND grp = lane.grp AND CAST(:kinds AS jsonb) ? kind
            ORDER BY run_at, id LIMIT :few
        ) UNION ALL (
            SELECT run_at, id FROM pgqueue.job
            WHERE lane.kind IS NOT NULL AND state <> 'running' AND state = (SELECT 'available')
                AND queue = lane.queue AND kind = lane.kind AND priority = lane.priority AND grp = lane.grp
            ORDER BY run_at, id LIMIT :few
        )
    ) AS first
) AS head
WHERE n > 0

-- name: peek
-- The first jobs of each take's lane, which claim would consider.
SELECT job.run_at, job.id, take.n::integer - 1
FROM (
    SELECT
        lane ->> 0, lane ->> 1, (lane ->> 2)::integer, lane ->> 3, (lane ->> 4)::bigint,
        (lane ->> 5)::bigint, (lane ->> 6)::integer, n
    FROM jsonb_array_elements(CAST(:takes AS jsonb)) WITH ORDINALITY AS given (lane, n)
) AS take (queue, kind, priority, grp, run_at, id, jobs, n),
LATERAL (
    (
        SELECT run_at, id FROM pgqueue.job
        WHERE take.kind = '' AND state = 'available' AND queue = take.queue
            AND priority = take.priority AND grp = take.grp AND (run_at, id) >= (take.run_at, take.id)
            AND CAST(:kinds AS jsonb) ? kind
        ORDER BY run_at, id LIMIT take.jobs
    ) UNION ALL (
        SELECT run_at, id FROM pgqueue.job
        WHERE take.kind <> '' AND state <> 'running' AND state = (SELECT 'available')
            AND queue = take.queue AND kind = take.kind AND priority = take.priority AND grp = take.grp
            AND (run_at, id) >= (take.run_at, take.id)
        ORDER BY run_at, id LIMIT take.jobs
    )
) AS job

-- name: lock_limits
-- The limits that no other worker is claiming under. They stay locked until the commit.
SELECT scope FROM unnest(CAST(:scopes AS text[])) AS scope
WHERE pg_try_advisory_xact_lock(hashtextextended('pgqueue.limit ' || scope, 0))

-- name: claim
-- One index probe for each lane, from a remembered position: under a held snapshot the entries
-- before it cannot be removed, and walking them at every claim is what brings such queues down.
-- A take with no kind is for all of :kinds, and reads the index across kinds. A lane is skipped
-- unless the log shows that every change of the rules since version :rules is about other lanes.
UPDATE pgqueue.job AS job
SET state = 'running', worker_id = :worker, claim = :claim, attempt = attempt + 1,
    started_at = (SELECT pgqueue.now()), max_attempts_unset = NULL,
    max_attempts = coalesce(
        CASE WHEN max_attempts_unset THEN (CAST(:attempts AS jsonb) -> kind ->> 0)::integer END, max_attempts
    ),
    at_most_once = (CAST(:attempts AS jsonb) -> kind ->> 1)::boolean
FROM (
    SELECT next.ctid, take.n, sum(next.size) OVER (ROWS UNBOUNDED PRECEDING) - next.size AS bytes
    FROM unnest(
        CAST(:queues AS text[]), CAST(:lane_kinds AS text[]), CAST(:priorities AS integer[]),
        CAST(:groups AS text[]), CAST(:run_ats AS bigint[]), CAST(:ids AS bigint[]), CAST(:counts AS integer[])
    ) WITH ORDINALITY AS take (queue, kind, priority, grp, run_at, id, jobs, n),
    LATERAL (
        SELECT * FROM (
            SELECT ctid, octet_length(args) + coalesce(octet_length(meta), 0) AS size FROM pgqueue.job
            WHERE take.kind = '' AND state = 'available' AND queue = take.queue
                AND priority = take.priority AND grp = take.grp AND (run_at, id) >= (take.run_at, take.id)
                AND run_at <= (SELECT pgqueue.now()) AND CAST(:kinds AS jsonb) ? kind
            ORDER BY run_at, id LIMIT take.jobs FOR UPDATE SKIP LOCKED
        ) AS of_any_kind
        UNION ALL
        SELECT * FROM (
            SELECT ctid, octet_length(args) + coalesce(octet_length(meta), 0) AS size FROM pgqueue.job
            WHERE take.kind <> '' AND state <> 'running' AND state = (SELECT 'available')
                AND queue = take.queue AND kind = take.kind AND priority = take.priority AND grp = take.grp
                AND (run_at, id) >= (take.run_at, take.id) AND run_at <= (SELECT pgqueue.now())
            ORDER BY run_at, id LIMIT take.jobs FOR UPDATE SKIP LOCKED
        ) AS of_one_kind
    ) AS next
    WHERE (SELECT counter - :rules FROM pgqueue.gate WHERE scope = 'rules') = (
            SELECT count(*) FROM pgqueue.rule_change AS change
            WHERE version > :rules AND (change.queue <> take.queue OR change.grp <> take.grp)
        )
        AND (SELECT NOT lost AND release >= @oldest_release FROM pgqueue.worker WHERE id = :worker)
) AS picked
WHERE job.ctid = picked.ctid AND picked.bytes < :max_bytes
RETURNING
    run_at, id, picked.n::integer - 1, attempt, @claimed_columns

-- name: complete
-- Completes jobs as finish would, in one statement. It returns their ids only if it missed some. It
-- leaves to finish a job that is to be erased, and a row that another transaction holds. SKIP LOCKED
-- writes a lock, so it is tried only if xmax shows that the row was touched since its claim, as it
-- is by saving a step.
WITH done AS (
    DELETE FROM pgqueue.job AS job
    USING json_to_recordset(:rows) AS lot (claim bigint, ids bigint[])
    WHERE job.id = ANY(lot.ids) AND job.worker_id = :worker AND job.claim = lot.claim
        AND (
            job.xmax = job.xmin OR job.xmax = 0
            OR (SELECT true FROM pgqueue.job AS same WHERE same.id @probe(job.id) ORDER BY id FOR UPDATE SKIP LOCKED)
        )
        AND job.id <> ALL(ARRAY(SELECT job_id FROM pgqueue.cancellation WHERE erase))
    RETURNING job.*,
        :keep OR watched OR unique_key IS NOT NULL OR parent_id IS NOT NULL OR wait IS NOT NULL
        OR workflow_id IS NOT NULL
        OR (SELECT true FROM pgqueue.note WHERE job_id = job.id ORDER BY job_id, topic LIMIT 1) IS NOT NULL
        OR (SELECT true FROM pgqueue.edge WHERE child_id = job.id ORDER BY child_id, state LIMIT 1) IS NOT NULL AS kept
), archived AS (
    INSERT INTO pgqueue.history (
        @job_columns, run_at, first_due_at, expires_at, attempt, max_attempts, watched, worker_id,
        claim, errors, snoozes, crashes, state, finished_at, output
    )
    SELECT
        @job_columns, run_at, first_due_at, expires_at, attempt, max_attempts, watched, worker_id,
        claim, errors, snoozes, 0, 'completed', (SELECT pgqueue.now()),
        CASE WHEN CAST(:outputs AS jsonb) IS NOT NULL THEN CAST(:outputs AS jsonb) ->> id::text END
    FROM done WHERE kept
), counted AS (
    INSERT INTO pgqueue.tally (at, state, queue, kind, kept, ended, waited)
    SELECT
        pgqueue.now(), 'completed', queue, kind, count(*) FILTER (WHERE kept), count(*),
        sum((started_at - run_at) / 1000)
    FROM done GROUP BY queue, kind
    RETURNING ended
), posted AS (
    INSERT INTO pgqueue.settler_inbox (job_id, workflow_id, sequence, durable_id)
    SELECT id, CASE WHEN awaits IS NULL THEN workflow_id END, sequence, NULL FROM done WHERE watched
    UNION ALL
    SELECT NULL, NULL, NULL, parent_id FROM done WHERE parent_id IS NOT NULL GROUP BY parent_id
    RETURNING 1
)
SELECT
    CASE WHEN (SELECT coalesce(sum(ended), 0) FROM counted) < :count
        THEN array_to_json(ARRAY(SELECT id FROM done))::text
    END,
    EXISTS (SELECT FROM posted)

-- name: share_cancelling
-- Takes a shared lock until the commit if any of these jobs is a child. See lock_cancelling.
SELECT 1 FROM pg_advisory_xact_lock_shared(hashtextextended('pgqueue.cancellation', 0))
WHERE (SELECT true FROM pgqueue.job WHERE id @in(:ids) AND parent_id + 0 > 0 ORDER BY id LIMIT 1)

-- name: lock_cancelling
-- Returns no row while an open transaction has asked a child to stop. The settler then asks later,
-- since its own INSERT of that request would wait for the transaction.
SELECT 1 WHERE pg_try_advisory_xact_lock(hashtextextended('pgqueue.cancellation', 0))

-- name: timer_kinds
-- The next queues and kinds that have timers, and whether any is due: one index probe for each.
WITH RECURSIVE head (n, queue, kind, run_at) AS (
    SELECT 0, CAST(:queue AS text) COLLATE "C", CAST(:kind AS text) COLLATE "C", 0::bigint
    UNION ALL
    SELECT n + 1, next.* FROM head, LATERAL (
        SELECT queue, kind, run_at FROM pgqueue.job
        WHERE state IN ('scheduled', 'retryable') AND (queue, kind) > (head.queue, head.kind)
        ORDER BY queue, kind, run_at LIMIT 1
    ) AS next
    WHERE n < :limit
)
SELECT queue, kind, run_at <= pgqueue.now() FROM head WHERE n > 0

-- name: promote_kinds
-- A range on the kind keeps it in the order, which then only job_timer_kind can give.
UPDATE pgqueue.job SET state = 'available'
WHERE id = ANY(ARRAY(
    SELECT due.id FROM json_to_recordset(:rows) AS given (queue text, kind text), LATERAL (
        SELECT id FROM pgqueue.job
        WHERE state IN ('scheduled', 'retryable') AND queue = given.queue
            AND kind BETWEEN given.kind AND given.kind AND run_at <= pgqueue.now()
        ORDER BY kind, run_at LIMIT :each FOR UPDATE SKIP LOCKED
    ) AS due
))
RETURNING state, queue, priority, grp, kind, run_at
