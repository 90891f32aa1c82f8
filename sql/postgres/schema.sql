-- The tables as they are today. This file is for reading: the migrations make the tables, and a test
-- checks that they add up to it. The functions and their triggers are in the migrations.
--
-- Times are microseconds since the epoch, by the database's clock. JSON is kept as text, since
-- jsonb reorders keys, rewrites numbers and refuses \u0000. Names compare bytewise, which is fastest.
-- Tables whose rows die quickly are vacuumed without pauses, and never truncated, because that takes
-- a lock which stalls their writers.

-- Not now(), which stands still for a whole transaction.
CREATE FUNCTION pgqueue.now() RETURNS bigint LANGUAGE sql STABLE
AS $$ SELECT (date_part('epoch', statement_timestamp()) * 1000000)::bigint $$;

-- The migrations that have run, and the oldest release whose workers may run after each.
-- A release is a number here: 1.2.3 is 1002003.
CREATE TABLE pgqueue.migration (version integer PRIMARY KEY, oldest_release integer);

-- These ids outlive their rows, so their sequences belong to no column, and nothing resets them with
-- a table. Before each insert, a trigger repairs any sequence that is behind the ids in use.
CREATE SEQUENCE pgqueue.job_id;

CREATE SEQUENCE pgqueue.worker_id;

CREATE SEQUENCE pgqueue.workflow_id;

-- It counts along with job_id, so that most enqueues read no table to see that it is not behind.
CREATE SEQUENCE pgqueue.job_id_check;

-- Where the first three stood a moment ago. A logical copy takes this along, though not the sequences.
CREATE TABLE pgqueue.highest_id (name text COLLATE "C" PRIMARY KEY, id bigint NOT NULL)
WITH (vacuum_truncate = false);

-- JOBS

-- Jobs that are not final.
CREATE TABLE pgqueue.job (
    id bigint PRIMARY KEY DEFAULT nextval('pgqueue.job_id'),
    state text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    grp text COLLATE "C" NOT NULL,  -- the group, or '' for none
    priority integer NOT NULL,
    args text NOT NULL,
    tags text,
    meta text,
    unique_key text COLLATE "C",
    sequence text COLLATE "C",

    created_at bigint NOT NULL DEFAULT pgqueue.now(),
    run_at bigint NOT NULL,
    first_due_at bigint,  -- null while it is run_at
    started_at bigint,
    expires_at bigint,
    expires_after bigint,  -- a pending job keeps its expiry as a duration until it is released

    attempt integer NOT NULL DEFAULT 0,
    max_attempts integer NOT NULL,
    max_attempts_unset boolean,  -- the enqueuer gave none, so the first claim stores the task's
    at_most_once boolean,  -- set by each claim, for a rescuer that does not know the kind
    prior_attempts integer,  -- those used before its latest wait, which max_attempts includes
    crashes integer NOT NULL DEFAULT 0,
    snoozes integer,
    errors text,
    worker_id bigint,  -- with claim, the token that a running job's result must show
    claim bigint,
    unreadable_since bigint,  -- set while the workers that claim the job cannot read it
    missing_key text,  -- the encryption key that they lack, if that is why

    watched boolean NOT NULL DEFAULT false,  -- other jobs may depend on this one
    workflow_id bigint,
    parent_id bigint,  -- of a child or an undo
    name text COLLATE "C",  -- its name in its workflow, or that of the call that made it
    awaits text,  -- the outcome of its workflow that a callback waits for
    wait text COLLATE "C"  -- the name of its latest wait, where a pending job is stopped
) WITH (
    autovacuum_vacuum_scale_factor = 0.02,
    autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_cost_delay = 0,
    vacuum_truncate = false
);

-- Claims. The kind comes before the priority and the group, so a worker can pass over a whole kind.
CREATE INDEX job_lane ON pgqueue.job (state, queue, kind, priority, grp, run_at, id)
WHERE state <> 'running';

-- The same across kinds: a group's turn is one probe, however many kinds it has.
CREATE INDEX job_turn ON pgqueue.job (queue, priority, grp, run_at, id) WHERE state = 'available';

CREATE INDEX job_running ON pgqueue.job (id) WHERE state = 'running';

-- A plain job that is due is in none of the following.
CREATE INDEX job_timer ON pgqueue.job (run_at) WHERE state IN ('scheduled', 'retryable');

-- For when more timers are due than one batch can take.
CREATE INDEX job_timer_kind ON pgqueue.job (queue, kind, run_at) WHERE state IN ('scheduled', 'retryable');

CREATE INDEX job_expiry ON pgqueue.job (expires_at) WHERE expires_at IS NOT NULL;

CREATE INDEX job_unreadable ON pgqueue.job (unreadable_since) WHERE unreadable_since IS NOT NULL;

CREATE INDEX job_group ON pgqueue.job (grp, id) WHERE grp <> '';

CREATE INDEX job_tags ON pgqueue.job USING gin ((tags::jsonb)) WHERE tags IS NOT NULL;

CREATE INDEX job_sequence ON pgqueue.job (sequence, (state = 'pending'), id) WHERE sequence IS NOT NULL;

CREATE INDEX job_workflow ON pgqueue.job (workflow_id, name) WHERE workflow_id IS NOT NULL;

CREATE INDEX job_parent ON pgqueue.job (parent_id, id) WHERE parent_id IS NOT NULL;

CREATE INDEX job_waiting_sequence ON pgqueue.job (sequence) WHERE wait IS NOT NULL AND sequence IS NOT NULL;

-- Final jobs: completed, dead or cancelled. A job keeps its id as it moves here.
CREATE TABLE pgqueue.history (
    id bigint PRIMARY KEY,
    state text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    grp text COLLATE "C" NOT NULL,
    priority integer NOT NULL,
    args text NOT NULL,
    tags text,
    meta text,
    unique_key text COLLATE "C",
    sequence text COLLATE "C",

    created_at bigint NOT NULL,
    run_at bigint NOT NULL,
    first_due_at bigint,
    started_at bigint,
    expires_at bigint,

    attempt integer NOT NULL,
    max_attempts integer NOT NULL,
    max_attempts_unset boolean,
    prior_attempts integer,
    crashes integer NOT NULL,
    snoozes integer,
    errors text,
    worker_id bigint,
    claim bigint,

    watched boolean NOT NULL,
    workflow_id bigint,
    parent_id bigint,
    name text COLLATE "C",
    awaits text,

    finished_at bigint NOT NULL,
    output text,
    error text,  -- the headline of the error that ended it
    unwinding text COLLATE "C"  -- set while a failed job has children or undos that have not ended
) WITH (autovacuum_vacuum_scale_factor = 0.05);

-- A predicate that is always true, as here and on the edges, offers an index only to statements that
-- name that column. Otherwise a table that is believed empty may be searched by id through it.
CREATE INDEX history_cell ON pgqueue.history (state, queue, kind, id) WHERE queue IS NOT NULL;

-- Failures are few and far between, so reading them from the table would take a page for each.
CREATE INDEX history_failed ON pgqueue.history (state, queue, kind, id) INCLUDE (error, finished_at)
WHERE state <> 'completed' AND queue IS NOT NULL;

CREATE INDEX history_group ON pgqueue.history (grp, id) WHERE grp <> '';

CREATE INDEX history_tags ON pgqueue.history USING gin ((tags::jsonb)) WHERE tags IS NOT NULL;

CREATE INDEX history_failed_tags ON pgqueue.history USING gin ((tags::jsonb))
WHERE tags IS NOT NULL AND state <> 'completed';

CREATE INDEX history_sequence ON pgqueue.history (sequence, state, id) WHERE sequence IS NOT NULL;

CREATE INDEX history_workflow ON pgqueue.history (workflow_id, state, name) WHERE workflow_id IS NOT NULL;

CREATE INDEX history_parent ON pgqueue.history (parent_id, state, id) WHERE parent_id IS NOT NULL;

CREATE INDEX history_unwinding ON pgqueue.history (parent_id, unwinding) WHERE unwinding IS NOT NULL;

CREATE INDEX history_undoing ON pgqueue.history (sequence) WHERE unwinding IN ('undo', 'undoing');

-- A job's progress, logs, published values and named calls. They are apart from the job, so that
-- nothing but its result writes its row.
CREATE TABLE pgqueue.note (
    job_id bigint,
    topic text COLLATE "C",
    name text COLLATE "C",
    body text NOT NULL,
    -- These describe a named call: a step, a wait, a child or an undo.
    sort text,
    state text,
    place integer,  -- its position among the job's calls
    detail text,
    signal text,
    due_at bigint,
    began_at bigint,
    ended_at bigint,
    version bigint,  -- of a published value: how far its function had come
    PRIMARY KEY (job_id, topic, name)
);

-- For a worker that still has the earlier calls of a long function.
CREATE INDEX note_late ON pgqueue.note (job_id, place) WHERE place > 100;

-- Running jobs that have been told to stop, and whether each is to be erased when it ends.
CREATE TABLE pgqueue.cancellation (job_id bigint PRIMARY KEY, erase boolean);

-- Whether a kind has a failure hook, as the last worker to declare it said. '' stands for a fallback.
CREATE TABLE pgqueue.hooked_kind (kind text COLLATE "C" PRIMARY KEY, hooked boolean NOT NULL) WITH (vacuum_truncate = false);

-- The ending that a hook's job reports: those of the failed job's columns that a retry would change.
CREATE TABLE pgqueue.failure (
    hook_id bigint PRIMARY KEY,
    job_id bigint NOT NULL,
    cancelled boolean NOT NULL,
    attempt integer NOT NULL,
    max_attempts integer NOT NULL,
    crashes integer NOT NULL,
    snoozes integer,
    worker_id bigint,
    run_at bigint NOT NULL,
    started_at bigint,
    expires_at bigint,
    finished_at bigint NOT NULL
) WITH (vacuum_truncate = false);

CREATE INDEX failure_job ON pgqueue.failure (job_id);

-- The last job to take each key. Whether it still holds it is worked out at the next enqueue,
-- so finishing or retrying a job never touches this table.
CREATE TABLE pgqueue.unique_key (
    key text COLLATE "C" PRIMARY KEY,
    job_id bigint NOT NULL,
    until text NOT NULL,
    expires_at bigint,
    basis text  -- which of the job's args decide its key, unless all do, and whether its queue does
);

CREATE INDEX unique_key_expiry ON pgqueue.unique_key (expires_at) WHERE expires_at IS NOT NULL;

-- A deferred trigger on this table decides at commit whether to wake workers. No row is ever visible.
CREATE UNLOGGED TABLE pgqueue.notice (queue text NOT NULL, payload text NOT NULL)
WITH (vacuum_truncate = off);

-- For ad-hoc SQL. Its columns are documented, and so stay. It must name no column that holds a job's
-- data, since a view would block the change of type that clears such a column's statistics.
CREATE VIEW pgqueue.jobs AS
SELECT
    id, state, kind, queue, nullif(grp, '') AS group_name, priority, attempt, max_attempts, crashes,
    sequence, workflow_id, parent_id, name, worker_id,
    to_timestamp(created_at / 1e6::float8) AS created_at,
    to_timestamp(scheduled_at / 1e6::float8) AS scheduled_at,
    to_timestamp(run_at / 1e6::float8) AS run_at,
    to_timestamp(started_at / 1e6::float8) AS started_at,
    to_timestamp(finished_at / 1e6::float8) AS finished_at,
    to_timestamp(expires_at / 1e6::float8) AS expires_at
FROM (
    SELECT
        id, state, kind, queue, grp, priority, attempt, max_attempts, crashes, sequence, workflow_id,
        parent_id, name, worker_id, created_at, coalesce(first_due_at, run_at) AS scheduled_at, run_at,
        started_at, CAST(NULL AS bigint) AS finished_at, expires_at
    FROM pgqueue.job
    UNION ALL
    SELECT
        id, state, kind, queue, grp, priority, attempt, max_attempts, crashes, sequence, workflow_id,
        parent_id, name, worker_id, created_at, coalesce(first_due_at, run_at), run_at,
        started_at, finished_at, expires_at
    FROM pgqueue.history
) AS job;

-- JOBS THAT WAIT

CREATE TABLE pgqueue.workflow (
    id bigint PRIMARY KEY DEFAULT nextval('pgqueue.workflow_id'),
    name text NOT NULL,
    created_at bigint NOT NULL
);

-- The child runs after the parent. The state says how the parent has fared.
CREATE TABLE pgqueue.edge (
    parent_id bigint NOT NULL,
    child_id bigint NOT NULL,
    state text COLLATE "C" NOT NULL
);

CREATE INDEX edge_parent ON pgqueue.edge (parent_id, state) WHERE parent_id IS NOT NULL;

CREATE INDEX edge_child ON pgqueue.edge (child_id, state) WHERE child_id IS NOT NULL;

-- A table without a key refuses changes once a publication includes it.
ALTER TABLE pgqueue.edge REPLICA IDENTITY FULL;

-- The unnamed jobs that a job has added to its workflow, and the last run of it that did.
CREATE TABLE pgqueue.addition (
    job_id bigint,
    digest text COLLATE "C",
    added_id bigint,
    run text NOT NULL,
    PRIMARY KEY (job_id, digest, added_id)
);

-- What the settler must look at again. Each row names one thing.
CREATE TABLE pgqueue.settler_inbox (
    place bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    job_id bigint,
    workflow_id bigint,
    sequence text,
    durable_id bigint,  -- a job whose wait, children or undos have moved on
    signal text
) WITH (autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);

CREATE TABLE pgqueue.signal (
    key text COLLATE "C" PRIMARY KEY,
    id bigint GENERATED ALWAYS AS IDENTITY,  -- tells which of several came first
    created_at bigint NOT NULL DEFAULT pgqueue.now(),
    payload text NOT NULL,
    tags text
);

CREATE INDEX signal_time ON pgqueue.signal (created_at);

CREATE INDEX signal_tags ON pgqueue.signal USING gin ((tags::jsonb)) WHERE tags IS NOT NULL;

-- Messages that no job has taken. Taking one moves its payload to the note of that call. Its row
-- then stays only if its sender gave it an id, so that a repeat is dropped.
CREATE TABLE pgqueue.message (
    place bigint PRIMARY KEY GENERATED BY DEFAULT AS IDENTITY,  -- negative once it has been put back
    created_at bigint NOT NULL DEFAULT pgqueue.now(),
    taken_at bigint,
    key text COLLATE "C" NOT NULL,
    id text COLLATE "C",
    payload text,
    tags text
) WITH (autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);

CREATE INDEX message_mailbox ON pgqueue.message (key, place) WHERE taken_at IS NULL;

CREATE UNIQUE INDEX message_id ON pgqueue.message (key, id) WHERE id IS NOT NULL;

CREATE INDEX message_taken ON pgqueue.message (taken_at) WHERE taken_at IS NOT NULL;

CREATE INDEX message_tags ON pgqueue.message USING gin ((tags::jsonb)) WHERE tags IS NOT NULL;

-- The keys that pending jobs wait for, and when they give up. A mailbox's key has chr(127) in
-- front, here and in the inbox.
CREATE TABLE pgqueue.signal_wait (
    job_id bigint,
    key text COLLATE "C",
    due_at bigint,
    PRIMARY KEY (job_id, key)
) WITH (autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);

CREATE INDEX signal_wait_key ON pgqueue.signal_wait (key);

CREATE INDEX signal_wait_timeout ON pgqueue.signal_wait (due_at) WHERE due_at IS NOT NULL;

-- WORKERS

-- A worker's row is its lease.
CREATE TABLE pgqueue.worker (
    id bigint PRIMARY KEY DEFAULT nextval('pgqueue.worker_id'),
    name text NOT NULL,
    state text NOT NULL DEFAULT 'running',
    lost boolean NOT NULL DEFAULT false,
    started_at bigint NOT NULL,
    heartbeat_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    overdue_since bigint,  -- when another worker first found its lease expired
    stuck text NOT NULL DEFAULT '[]',  -- the jobs that ignore their timeouts
    trying bigint,  -- the job that it runs alone, to learn whether that one causes crashes
    listening integer,  -- set while it takes turns at notices, and raised when its info changes
    release integer CONSTRAINT "stop workers older than pgqueue 0.3.0, and upgrade them" CHECK (release IS NOT NULL OR lost),
    info text NOT NULL
);

-- One row, which names the worker that does the upkeep.
CREATE TABLE pgqueue.leader (
    id integer PRIMARY KEY,
    worker_id bigint NOT NULL,
    term bigint NOT NULL,
    expires_at bigint NOT NULL
);

-- What operators have told workers: to go quiet, or to stop.
CREATE TABLE pgqueue.worker_order (worker_id bigint, wanted text, PRIMARY KEY (worker_id, wanted));

CREATE TABLE pgqueue.ended_worker (
    id bigint PRIMARY KEY,
    name text NOT NULL,
    info text NOT NULL,
    ending text NOT NULL,
    exit text,  -- how its process exited, if a supervisor saw it
    started_at bigint NOT NULL,
    ended_at bigint NOT NULL
);

CREATE INDEX ended_worker_time ON pgqueue.ended_worker (ended_at);

-- The jobs that were taken from lost workers, and the state that each was put in.
CREATE TABLE pgqueue.rescue (
    worker_id bigint,
    job_id bigint,
    attempt integer NOT NULL,
    state text NOT NULL,
    at bigint NOT NULL,
    PRIMARY KEY (worker_id, job_id)
);

CREATE INDEX rescue_job ON pgqueue.rescue (job_id);

CREATE INDEX rescue_time ON pgqueue.rescue (at);

-- RULES AND SCHEDULES

-- Holds, limits and retention.
CREATE TABLE pgqueue.rule (topic text, name text, value text NOT NULL, PRIMARY KEY (topic, name));

-- Each change of a rule, so that a worker reads only what is new. The oldest are dropped.
CREATE TABLE pgqueue.rule_change (
    version bigint PRIMARY KEY,
    topic text NOT NULL,
    name text NOT NULL,
    queue text,  -- with grp, the jobs that the change can concern; null stands for any
    grp text
);

-- Three single rows, which stay in one table because processes of release 0.2.0 write each of them.
-- ('rules', '2') is the version of the rules, which their writers lock to take turns.
-- ('schedules', 'deleted') counts the deletions of declared schedules, so that workers restore them.
-- ('digests', 'plain') exists on PostgreSQL for as long as unique keys may be plain digests.
CREATE TABLE pgqueue.gate (scope text, name text, counter bigint NOT NULL, PRIMARY KEY (scope, name));

-- Recent starts under a rate limit. A limit that is not for each group counts them under ''.
CREATE TABLE pgqueue.rate_start (
    scope text NOT NULL,
    name text NOT NULL,
    grp text NOT NULL,
    slot bigint NOT NULL,
    jobs integer NOT NULL,
    expires_at bigint NOT NULL,
    recorded_at bigint,  -- tells a start that was recorded while the clock was ahead
    PRIMARY KEY (scope, name, grp, slot)
);

CREATE INDEX rate_start_expiry ON pgqueue.rate_start (expires_at);

-- Where the round of each queue and priority stands, so that a new worker goes on from there.
CREATE TABLE pgqueue.turn (
    queue text,
    priority integer,
    grp text NOT NULL,  -- the round goes on with the groups whose names are below this
    served_at bigint NOT NULL,
    PRIMARY KEY (queue, priority)
) WITH (vacuum_truncate = false);

-- Jobs that a live worker could run but for a limit. That worker watches for room on behalf of the
-- fleet. A row that has a priority also reserves the limit's next free slot against lesser jobs.
CREATE TABLE pgqueue.limit_waiter (
    scope text,
    jobs text,  -- their queue, and a digest of their kinds and limits
    priority integer,
    worker_id bigint NOT NULL,
    since bigint NOT NULL,
    expires_at bigint NOT NULL,
    PRIMARY KEY (scope, jobs)
) WITH (vacuum_truncate = false);

CREATE TABLE pgqueue.schedule (
    name text PRIMARY KEY,
    timing text NOT NULL,
    spec text NOT NULL,
    args text NOT NULL,
    jitter bigint NOT NULL DEFAULT 0,
    paused boolean NOT NULL DEFAULT false,
    next_at bigint,  -- only for a schedule that was set at run time; workers time those that they declare
    fired_until bigint NOT NULL,
    gap_from bigint NOT NULL DEFAULT 0,  -- ticks that were passed over, and may fire if the clock comes back
    gap_until bigint NOT NULL DEFAULT 0,
    last_run_at bigint,
    last_job_id bigint,
    start_at bigint,
    end_at bigint,
    declared_next_at bigint NOT NULL DEFAULT 0,  -- tells `demand` when a declared schedule needs a worker
    last_skipped_at bigint  -- when a tick last enqueued nothing, since its unique job was unfinished
);

CREATE INDEX schedule_due ON pgqueue.schedule (next_at) WHERE next_at IS NOT NULL AND NOT paused;

CREATE INDEX schedule_declared_due ON pgqueue.schedule (declared_next_at) WHERE next_at IS NULL AND NOT paused;

-- Whether workers have used keys and whether they must, and the secret that hides digests.
CREATE TABLE pgqueue.encryption (name text COLLATE "C" PRIMARY KEY, value text);

-- STATISTICS AND THE LOG OF ACTIONS

-- Writers only append here, so they never contend. The leader folds it into the next two.
CREATE TABLE pgqueue.tally (
    at bigint NOT NULL,
    state text NOT NULL,
    queue text NOT NULL,
    kind text NOT NULL,
    kept bigint NOT NULL,  -- the change in the number of history rows
    ended bigint NOT NULL,  -- runs that ended in this state
    waited bigint NOT NULL  -- their summed milliseconds from due to start
) WITH (autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);

ALTER TABLE pgqueue.tally REPLICA IDENTITY FULL;

CREATE TABLE pgqueue.total (
    state text,
    queue text,
    kind text,
    kept bigint NOT NULL,
    spared bigint,  -- how many old jobs pruning has had to leave
    spared_to bigint,  -- the id of the last of them
    spared_at bigint,  -- when it last looked at them all
    PRIMARY KEY (state, queue, kind)
);

CREATE TABLE pgqueue.activity (
    minute bigint,
    queue text,
    state text,
    jobs bigint NOT NULL,
    waited bigint NOT NULL,
    PRIMARY KEY (minute, queue, state)
);

-- How long runs took and waited, by kind, as workers save it. The leader folds it into the next two.
CREATE TABLE pgqueue.timing (
    id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    at bigint NOT NULL,
    body text NOT NULL
) WITH (autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);

-- Each kind's running counts, and the latest interval that they include.
CREATE TABLE pgqueue.kind_total (
    kind text COLLATE "C" PRIMARY KEY,
    latest bigint NOT NULL,
    counts text,
    slowdown text,  -- when it became slower and by how much, if the leader's last check found that
    checked_at bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);

-- Where those counts stood when an interval began.
CREATE TABLE pgqueue.kind_mark (
    kind text COLLATE "C",
    at bigint,
    expires_at bigint NOT NULL,
    counts text NOT NULL,
    PRIMARY KEY (kind, at)
);

CREATE INDEX kind_mark_expiry ON pgqueue.kind_mark (expires_at);

-- Who did what. An action that was cut off has no outcome.
CREATE TABLE pgqueue.action_log (
    id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    at bigint NOT NULL,
    actor text,
    action text NOT NULL,
    target text NOT NULL,
    outcome text,
    key text UNIQUE  -- makes a request that is sent twice act once
);

CREATE INDEX action_log_time ON pgqueue.action_log (at);

-- Truncating a table takes a lock that a standby replays, which cancels a backup that runs there.
-- So autovacuum truncates none, and the leader does it where there is no standby.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY[
        'history', 'note', 'cancellation', 'unique_key', 'workflow', 'edge', 'addition', 'signal',
        'worker', 'leader', 'worker_order', 'ended_worker', 'rescue', 'rule', 'rule_change', 'gate',
        'rate_start', 'schedule', 'total', 'activity', 'kind_total', 'kind_mark', 'action_log'
    ] LOOP
        EXECUTE 'ALTER TABLE pgqueue.' || name || ' SET (vacuum_truncate = false)';
    END LOOP;
END $$;

-- Statistics hold samples of a column's values, which would outlive a purge or `keys reencrypt`.
ALTER TABLE pgqueue.job
    ALTER args SET STATISTICS 0, ALTER errors SET STATISTICS 0, ALTER tags SET STATISTICS 0,
    ALTER meta SET STATISTICS 0;
ALTER TABLE pgqueue.history
    ALTER args SET STATISTICS 0, ALTER errors SET STATISTICS 0, ALTER tags SET STATISTICS 0,
    ALTER meta SET STATISTICS 0, ALTER output SET STATISTICS 0, ALTER error SET STATISTICS 0;
ALTER TABLE pgqueue.note ALTER body SET STATISTICS 0, ALTER detail SET STATISTICS 0;
ALTER TABLE pgqueue.signal ALTER payload SET STATISTICS 0, ALTER tags SET STATISTICS 0;
ALTER TABLE pgqueue.schedule ALTER args SET STATISTICS 0, ALTER spec SET STATISTICS 0;
ALTER TABLE pgqueue.action_log ALTER target SET STATISTICS 0, ALTER outcome SET STATISTICS 0;
ALTER TABLE pgqueue.encryption ALTER value SET STATISTICS 0;
ALTER INDEX pgqueue.job_tags ALTER 1 SET STATISTICS 0;
ALTER INDEX pgqueue.history_tags ALTER 1 SET STATISTICS 0;
ALTER INDEX pgqueue.history_failed_tags ALTER 1 SET STATISTICS 0;
ALTER INDEX pgqueue.signal_tags ALTER 1 SET STATISTICS 0;
ALTER TABLE pgqueue.message ALTER payload SET STATISTICS 0, ALTER tags SET STATISTICS 0;
ALTER INDEX pgqueue.message_tags ALTER 1 SET STATISTICS 0;
