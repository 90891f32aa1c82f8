-- Every lock is taken here, all or none. Each wait is far shorter than deadlock_timeout, so this
-- gives way to the application's transactions, and never makes one of them a deadlock's victim.
DO $$
DECLARE
    usual text := current_setting('lock_timeout');
    deadline timestamptz := clock_timestamp() + interval '10 seconds';
BEGIN
    PERFORM set_config('lock_timeout', '100ms', true);
    LOOP
        BEGIN
            LOCK pgqueue.job, pgqueue.history, pgqueue.inbox, pgqueue.schedule, pgqueue.gate,
                pgqueue.rule, pgqueue.leader, pgqueue.rate_start, pgqueue.note,
                pgqueue.unique_key, pgqueue.cancellation, pgqueue.tally;
            EXIT;
        EXCEPTION WHEN lock_not_available THEN
            IF clock_timestamp() > deadline THEN
                RAISE lock_not_available USING MESSAGE =
                    'a long transaction or a backup is using the tables of jobs: migrate when it has ended';
            END IF;
            PERFORM pg_sleep(0.2);
        END;
    END LOOP;
    PERFORM set_config('lock_timeout', usual, true);
END $$;

-- Without a default, a new column rewrites no row, and takes no room in a row that lacks it.
ALTER TABLE pgqueue.job ADD expires_at bigint, ADD parent_id bigint, ADD snoozes integer;

ALTER TABLE pgqueue.history ADD expires_at bigint, ADD parent_id bigint, ADD snoozes integer;

-- A pending job is not due yet, so it keeps its expiry as a duration until it is released.
ALTER TABLE pgqueue.job ADD expires_after bigint;

CREATE INDEX job_expiry ON pgqueue.job (expires_at) WHERE expires_at IS NOT NULL;

-- Set while the workers that claim a job cannot read it.
ALTER TABLE pgqueue.job ADD unreadable_since bigint, ADD missing_key text;

CREATE INDEX job_unreadable ON pgqueue.job (unreadable_since) WHERE unreadable_since IS NOT NULL;

-- On a large table, the indexes that say IF NOT EXISTS can be built beforehand, CONCURRENTLY.
-- Such a build that was interrupted leaves one that no query can use.
DO $$
DECLARE
    invalid regclass;
BEGIN
    FOR invalid IN SELECT indexrelid FROM pg_index WHERE indrelid = 'pgqueue.job'::regclass AND NOT indisvalid
    LOOP
        EXECUTE 'DROP INDEX ' || invalid;
    END LOOP;
END $$;

-- For when more timers are due than one batch can take.
CREATE INDEX IF NOT EXISTS job_timer_kind ON pgqueue.job (queue, kind, run_at)
WHERE state IN ('scheduled', 'retryable');

-- Only a schedule that was set at run time has next_at; workers time those that they declare.
-- The ticks between gap_from and gap_until were passed over, and may fire if the clock comes back.
ALTER TABLE pgqueue.schedule
    ADD next_at bigint, ADD jitter bigint NOT NULL DEFAULT 0,
    ADD gap_from bigint NOT NULL DEFAULT 0, ADD gap_until bigint NOT NULL DEFAULT 0;

CREATE INDEX schedule_due ON pgqueue.schedule (next_at) WHERE next_at IS NOT NULL AND NOT paused;

-- The unnamed jobs that a job has added to its workflow, and the last run of it that did.
CREATE TABLE pgqueue.addition (
    job_id bigint,
    digest text COLLATE "C",
    added_id bigint,
    run text NOT NULL,
    PRIMARY KEY (job_id, digest, added_id)
);

-- Workers of version 1 accept a newer schema, but would ignore what it adds. The rest of this
-- section leaves them nothing to claim, lead, prune or settle, while their writes still commit.

-- They claim only under the row ('rules', ''), and their enqueues need some version to read.
UPDATE pgqueue.gate SET name = '2' WHERE scope = 'rules';

INSERT INTO pgqueue.rule VALUES ('version', '', '0');

-- They campaign only for row 1.
UPDATE pgqueue.leader SET id = 2, expires_at = 0;

-- Retention moves to new topics, and the old ones say "for ever".
UPDATE pgqueue.rule SET topic = 'keep ' || topic WHERE topic IN ('completed', 'cancelled', 'dead');

INSERT INTO pgqueue.rule VALUES ('completed', '', 'inf'), ('cancelled', '', 'inf');

-- What they post reaches the inbox, but to them it is always empty.
ALTER TABLE pgqueue.inbox RENAME TO settler_inbox;

CREATE VIEW pgqueue.inbox AS SELECT id, job_id, workflow_id, sequence FROM pgqueue.settler_inbox WHERE 1 = 0;

-- The kind comes before the priority and the group, so that a worker can pass over a whole kind.
DROP INDEX pgqueue.job_lane;

CREATE INDEX IF NOT EXISTS job_lane_2 ON pgqueue.job (state, queue, kind, priority, grp, run_at, id)
WHERE state <> 'running';

ALTER INDEX pgqueue.job_lane_2 RENAME TO job_lane;

-- The same across kinds: a group's turn is one probe, however many kinds it has.
CREATE INDEX IF NOT EXISTS job_turn ON pgqueue.job (queue, priority, grp, run_at, id)
WHERE state = 'available';

-- Starts are now read by bucket, and a limit that is not for each group counts them under no group.
ALTER TABLE pgqueue.rate_start DROP CONSTRAINT rate_start_pkey, ADD PRIMARY KEY (scope, name, grp, slot);

INSERT INTO pgqueue.rate_start
SELECT scope, name, '', -slot, sum(jobs), max(expires_at) FROM pgqueue.rate_start WHERE grp <> ''
GROUP BY scope, name, slot;

-- Tells a start that was recorded while the clock was ahead.
ALTER TABLE pgqueue.rate_start ADD recorded_at bigint;

-- Each change of a rule, so that a worker reads only what is new. The oldest are dropped.
CREATE TABLE pgqueue.rule_change (version bigint PRIMARY KEY, topic text NOT NULL, name text NOT NULL);

-- A commit that notifies holds a cluster-wide lock until it is flushed, so such commits go one at
-- a time. A notice is therefore left out if another transaction is committing one for its queue:
-- workers keep looking for a while after each. That is decided at commit, by a deferred trigger, so
-- an open transaction silences nobody. The table is only what the trigger hangs on: it never has a
-- visible row, and so needs no protection.
CREATE UNLOGGED TABLE pgqueue.notice (queue text NOT NULL, payload text NOT NULL)
WITH (vacuum_truncate = off);

GRANT SELECT, INSERT, DELETE ON pgqueue.notice TO PUBLIC;

-- A scan of the table would make serializable transactions conflict with each other.
CREATE FUNCTION pgqueue.defer_notice(queue text, payload text) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
    place tid;
BEGIN
    INSERT INTO pgqueue.notice VALUES (queue, payload) RETURNING ctid INTO place;
    DELETE FROM pgqueue.notice WHERE ctid = place;
    RETURN true;
END $$;

-- With no lane, the notice names the queue. With no queue, it says "look everywhere".
CREATE FUNCTION pgqueue.announce(queue text, lane text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    sent integer := coalesce(nullif(current_setting('pgqueue_notices.sent', true), ''), '0');
    -- After a few lanes, a transaction's notices for a queue are all alike, and merge.
    payload text := coalesce(CASE WHEN sent < 8 THEN lane END, 'queue ' || queue, '');
    ignored text;
BEGIN
    IF current_setting('pgqueue_notices.last', true) = 'pgqueue.jobs ' || payload THEN
        RETURN false;
    END IF;
    ignored := set_config('pgqueue_notices.sent', (sent + 1)::text, true)
        || set_config('pgqueue_notices.last', 'pgqueue.jobs ' || payload, true);
    -- The trigger costs as much as the job's row. One open transaction at a time does without it,
    -- which adds only one to the commits that notify. Nobody ever waits for this lock.
    IF pg_try_advisory_xact_lock(hashtextextended('pgqueue.undeferred', 0)) THEN
        RETURN pg_notify('pgqueue.jobs', payload) IS NOT NULL;
    END IF;
    RETURN pgqueue.defer_notice(coalesce(queue, ''), payload);
END $$;

-- For a transaction that is about to commit. Here and above, an assignment is far cheaper than PERFORM.
CREATE FUNCTION pgqueue.notify(queue text, payload text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    -- The locks change ten times a second, in case SET CONSTRAINTS has run this long before commit.
    period bigint := date_part('epoch', clock_timestamp()) * 10;
    turns bigint := hashtextextended('pgqueue.turns', period);
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtextextended('pgqueue.jobs ' || queue, period)) THEN
        RETURN false;
    -- However many queues are busy, three commits at a time name theirs, and one speaks for the rest.
    ELSIF pg_try_advisory_xact_lock(turns) OR pg_try_advisory_xact_lock(turns # 1)
        OR pg_try_advisory_xact_lock(turns # 2) THEN
        RETURN pg_notify('pgqueue.jobs', payload) IS NOT NULL;
    ELSIF pg_try_advisory_xact_lock(turns # 3) THEN
        RETURN pg_notify('pgqueue.jobs', '') IS NOT NULL;
    END IF;
    RETURN false;
END $$;

-- At commit, the role may no longer be the one that enqueued, and may have no rights in this schema.
CREATE FUNCTION pgqueue.send_notice() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sent boolean;
BEGIN
    -- A transaction with so many notices is rare, and would take a lock for each.
    IF nullif(current_setting('pgqueue_notices.sent', true), '')::integer > 32 THEN
        PERFORM pg_notify('pgqueue.jobs', NEW.payload);
    ELSE
        sent := pgqueue.notify(NEW.queue, NEW.payload);
    END IF;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER send_notice AFTER INSERT ON pgqueue.notice DEFERRABLE INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION pgqueue.send_notice();

-- For the Python client, which has checked everything. It gives the job's lane if that is to be
-- announced, and says whether the commit follows at once. Version 1 goes on using insert_plain_job.
CREATE FUNCTION pgqueue.insert_job(
    kind text, queue text, priority integer, grp text, max_attempts integer, args text, tags text,
    meta text, delay bigint, run_at bigint, expires_at bigint, expires_after bigint, lane text,
    commits boolean
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    now bigint := pgqueue.now();
    due bigint := coalesce(run_at, now + delay);
    state text := CASE WHEN due > now THEN 'scheduled' ELSE 'available' END;
    new_id bigint;
    announced boolean;
BEGIN
    expires_at := coalesce(expires_at, due + expires_after);
    INSERT INTO pgqueue.job (
        kind, queue, priority, grp, max_attempts, args, tags, meta, created_at, run_at, expires_at, state
    )
    VALUES (kind, queue, priority, grp, max_attempts, args, tags, meta, now, due, expires_at, state)
    RETURNING id INTO new_id;
    IF lane IS NULL OR due > now THEN
        RETURN new_id;
    ELSIF commits THEN
        announced := pgqueue.notify(queue, due || ' ' || lane);
    ELSE
        announced := pgqueue.announce(queue, due || ' ' || lane);
    END IF;
    RETURN new_id;
END $$;

DROP FUNCTION pgqueue.enqueue;

-- For psql, triggers and other languages. It refuses what the Python client refuses.
CREATE FUNCTION pgqueue.enqueue(
    kind text,
    args json DEFAULT '{}',
    queue text DEFAULT 'default',
    priority integer DEFAULT 0,
    run_at timestamptz DEFAULT NULL,
    max_attempts integer DEFAULT 25,
    tags text[] DEFAULT NULL,
    meta json DEFAULT NULL,
    "group" text DEFAULT NULL,
    expires interval DEFAULT NULL,
    expires_at timestamptz DEFAULT NULL
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    due bigint;
    given text;
    new_id bigint;
BEGIN
    FOREACH given IN ARRAY ARRAY[kind, queue, coalesce("group", '-')] || tags LOOP
        IF given IS NULL OR length(given) NOT BETWEEN 1 AND 255 OR given ~ '[[:cntrl:]]|^\s|\s$' THEN
            RAISE 'kind, queue, group and tags need 1 to 255 characters, with no control characters or outer spaces';
        END IF;
    END LOOP;
    IF args IS NULL OR octet_length(args::text) > 16777216 THEN
        RAISE 'args must be JSON of at most 16 MiB';
    ELSIF json_typeof(meta) <> 'object' OR octet_length(meta::text) > 65536 THEN
        RAISE 'meta must be a JSON object of at most 64 KiB';
    ELSIF (max_attempts >= 1 AND priority > -2147483648) IS NOT TRUE THEN
        RAISE 'max_attempts must be at least 1, and priority a number from -2147483647';
    ELSIF run_at NOT BETWEEN '0002-01-01Z' AND '9998-12-31Z'
        OR expires_at NOT BETWEEN '0002-01-01Z' AND '9998-12-31Z' THEN
        RAISE 'run_at and expires_at must be in the years 2 to 9998';
    ELSIF expires IS NOT NULL AND (
        expires_at IS NOT NULL OR expires <= '0' OR expires > '1000 years'
        OR run_at + expires > '9998-12-31Z'
    ) THEN
        RAISE 'expires must be above zero and at most 1000 years, and cannot be given with expires_at';
    END IF;
    due := coalesce((date_part('epoch', run_at) * 1000000)::bigint, pgqueue.now());
    INSERT INTO pgqueue.job (
        kind, args, queue, priority, run_at, max_attempts, tags, meta, grp, state, expires_at
    )
    VALUES (
        kind, args::text, queue, priority, due, max_attempts, to_json(nullif(tags, '{}'))::text,
        meta::text, coalesce("group", ''),
        CASE WHEN due > pgqueue.now() THEN 'scheduled' ELSE 'available' END,
        coalesce(
            due + (date_part('epoch', expires) * 1000000)::bigint,
            (date_part('epoch', expires_at) * 1000000)::bigint
        )
    )
    RETURNING id INTO new_id;
    IF due <= pgqueue.now() THEN
        PERFORM pgqueue.announce(
            queue, due || ' ' || json_build_array(queue, priority, coalesce("group", ''), kind)
        );
    END IF;
    RETURN new_id;
END $$;

-- So that tools which reset sequences after a move find it.
ALTER SEQUENCE pgqueue.job_id OWNED BY pgqueue.job.id;

-- Workers that have ended, apart from those that hold leases.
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

-- The jobs that were taken from them, and the state that each was put in.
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

-- How long runs took and waited, by kind, as workers save it. The leader folds it into the next two.
CREATE TABLE pgqueue.timing (
    id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    at bigint NOT NULL,
    body text NOT NULL
) WITH (autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);

-- Each kind's running counts, and the latest step that they include.
CREATE TABLE pgqueue.kind_total (kind text COLLATE "C" PRIMARY KEY, latest bigint NOT NULL, counts text)
WITH (fillfactor = 50);

-- Where those counts stood when a step began.
CREATE TABLE pgqueue.kind_mark (
    kind text COLLATE "C",
    at bigint,
    expires_at bigint NOT NULL,
    counts text NOT NULL,
    PRIMARY KEY (kind, at)
);

CREATE INDEX kind_mark_expiry ON pgqueue.kind_mark (expires_at);

-- What operators have told workers: to go quiet, or to stop.
CREATE TABLE pgqueue.worker_order (worker_id bigint, wanted text, PRIMARY KEY (worker_id, wanted));

-- Which of a job's args decide its key, unless all do, and whether its queue does.
ALTER TABLE pgqueue.unique_key ADD basis text;

-- A running job that is to be erased when it ends.
ALTER TABLE pgqueue.cancellation ADD erase boolean;

-- The name of a job's latest wait. A pending job that has one is stopped there.
ALTER TABLE pgqueue.job ADD wait text COLLATE "C";

CREATE INDEX job_waiting ON pgqueue.job (created_at) WHERE wait IS NOT NULL;

CREATE INDEX job_waiting_sequence ON pgqueue.job (sequence) WHERE wait IS NOT NULL AND sequence IS NOT NULL;

-- Children and undos. Each has the name of the call that made it.
CREATE INDEX job_parent ON pgqueue.job (parent_id, id) WHERE parent_id IS NOT NULL;

CREATE INDEX history_parent ON pgqueue.history (parent_id, state, id) WHERE parent_id IS NOT NULL;

-- Set while a failed job has children or undos that have not ended.
ALTER TABLE pgqueue.history ADD unwinding text COLLATE "C";

CREATE INDEX history_unwinding ON pgqueue.history (parent_id, unwinding) WHERE unwinding IS NOT NULL;

CREATE INDEX history_undoing ON pgqueue.history (sequence) WHERE unwinding IN ('undo', 'undoing');

-- Waits, calls and undos are saved as steps are, and share their names.
ALTER TABLE pgqueue.note
    ADD sort text, ADD state text, ADD place integer, ADD detail text, ADD signal text,
    ADD due_at bigint, ADD began_at bigint, ADD ended_at bigint;

-- For a worker that still has the earlier calls of a long function.
CREATE INDEX note_late ON pgqueue.note (job_id, place) WHERE place > 100;

-- The id tells which of several came first.
CREATE TABLE pgqueue.signal (
    key text COLLATE "C" PRIMARY KEY,
    id bigint GENERATED ALWAYS AS IDENTITY,
    created_at bigint NOT NULL DEFAULT pgqueue.now(),
    payload text NOT NULL,
    tags text
);

CREATE INDEX signal_time ON pgqueue.signal (created_at);

CREATE INDEX signal_tags ON pgqueue.signal USING gin ((tags::jsonb)) WHERE tags IS NOT NULL;

-- The keys that pending jobs wait for, and when they give up.
CREATE TABLE pgqueue.signal_wait (
    job_id bigint,
    key text COLLATE "C",
    due_at bigint,
    PRIMARY KEY (job_id, key)
) WITH (autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);

CREATE INDEX signal_wait_key ON pgqueue.signal_wait (key);

CREATE INDEX signal_wait_timeout ON pgqueue.signal_wait (due_at) WHERE due_at IS NOT NULL;

-- A job whose wait, children or undos need a look, or a signal that has been sent.
ALTER TABLE pgqueue.settler_inbox ADD durable_id bigint, ADD signal text;

-- For psql, triggers and other languages. It refuses what the Python client refuses.
CREATE FUNCTION pgqueue.signal(key text, payload json DEFAULT NULL, tags text[] DEFAULT NULL)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    given text;
BEGIN
    FOREACH given IN ARRAY ARRAY[key] || tags LOOP
        IF given IS NULL OR length(given) NOT BETWEEN 1 AND 255 OR given ~ '[[:cntrl:]]|^\s|\s$' THEN
            RAISE 'a key and tags need 1 to 255 characters, with no control characters or outer spaces';
        END IF;
    END LOOP;
    IF octet_length(payload::text) > 16777216 OR cardinality(tags) > 100 THEN
        RAISE 'a signal takes a payload of at most 16 MiB, and at most 100 tags';
    END IF;
    INSERT INTO pgqueue.signal (key, payload, tags)
    VALUES ($1, coalesce($2::text, 'null'), to_json(nullif($3, '{}'))::text)
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    INSERT INTO pgqueue.settler_inbox (signal) VALUES ($1);
    PERFORM pgqueue.announce(' ', 'inbox');
    RETURN true;
END $$;

-- Whether workers have used keys and whether they must, and the secret that hides digests.
CREATE TABLE pgqueue.encryption (name text COLLATE "C" PRIMARY KEY, value text);

-- Until the secret exists, unique keys may be plain digests, and this row says so. A transaction
-- whose snapshot is too old to show the secret fails to serialize as it locks the row.
INSERT INTO pgqueue.gate VALUES ('digests', 'plain', 0);

CREATE FUNCTION pgqueue.guard_digests() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM pgqueue.gate WHERE scope = 'digests' AND name = 'plain' FOR KEY SHARE;
    RETURN NULL;
END $$;

CREATE TRIGGER guard_digests BEFORE INSERT ON pgqueue.unique_key
FOR EACH STATEMENT WHEN (current_setting('transaction_isolation') <> 'read committed')
EXECUTE FUNCTION pgqueue.guard_digests();

-- For the triggers that exist while encryption is required.
CREATE FUNCTION pgqueue.refuse_plain() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE USING ERRCODE = '23Q01', MESSAGE = TG_ARGV[0];
END $$;

-- Code of version 1 is refused the writes that would now do harm.
CREATE FUNCTION pgqueue.refuse_version_1() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'the tables are newer than this release of pgqueue: upgrade it to do this';
END $$;

-- No worker would hear of its changes to rules. Ours are written before their version is logged.
INSERT INTO pgqueue.rule_change SELECT counter, 'version', '' FROM pgqueue.gate WHERE scope = 'rules';

CREATE FUNCTION pgqueue.guard_rule() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgqueue.refuse_version_1() FROM pgqueue.rule_change
    WHERE version = (SELECT counter FROM pgqueue.gate WHERE scope = 'rules');
    RETURN NULL;
END $$;

CREATE TRIGGER guard_rule BEFORE INSERT OR DELETE ON pgqueue.rule EXECUTE FUNCTION pgqueue.guard_rule();

-- It would part a child from its parent, or a job from its undos, as it moves the row. So it may
-- take no job out of the history, and may not end one of a durable function. The tally shows both
-- once for a whole batch, where a trigger on the jobs would cost each one. What it has archived
-- has no count of snoozes.
ALTER TABLE pgqueue.tally ADD version integer;

CREATE FUNCTION pgqueue.guard_tally() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgqueue.refuse_version_1() WHERE NEW.kept < 0 OR EXISTS (
        SELECT FROM pgqueue.history AS job
        WHERE state = NEW.state AND queue = NEW.queue AND kind = NEW.kind AND snoozes IS NULL AND (
            name IS NOT NULL AND workflow_id IS NULL
            OR EXISTS (SELECT FROM pgqueue.note WHERE job_id = job.id AND sort <> 'step')
        )
    );
    RETURN NULL;
END $$;

CREATE TRIGGER guard_tally AFTER INSERT ON pgqueue.tally FOR EACH ROW
WHEN (NEW.version IS NULL AND (NEW.kept < 0 OR NEW.state IN ('dead', 'cancelled')))
EXECUTE FUNCTION pgqueue.guard_tally();

-- Keep this last, and list every new table in it. Whoever may use the table of jobs may use them
-- in the same ways.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format(
            'GRANT %s ON %s TO %s', given.privilege_type, added.oid::regclass,
            coalesce(nullif(given.grantee, 0)::regrole::text, 'PUBLIC')
        )
        FROM pg_class AS job, pg_class AS added,
            aclexplode(coalesce(job.relacl, acldefault('r', job.relowner))) AS given
        WHERE job.oid = 'pgqueue.job'::regclass AND added.relnamespace = job.relnamespace
            AND given.grantee <> added.relowner
            AND added.relname IN ('action_log', 'addition', 'encryption', 'ended_worker', 'inbox',
                'kind_mark', 'kind_total', 'timing', 'rescue', 'rule_change',
                'signal', 'signal_wait', 'worker_order')
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
