-- oldest release: 0.3.0

-- Every lock is taken here, all or none. Each wait is far shorter than deadlock_timeout, so this
-- gives way to the application's transactions, and never makes one of them a deadlock's victim.
-- Enqueues wait from here until the commit, so nothing below may read or rewrite the history.
DO $$
DECLARE
    usual text := current_setting('lock_timeout');
    deadline timestamptz := clock_timestamp() + interval '10 seconds';
BEGIN
    PERFORM set_config('lock_timeout', '100ms', true);
    LOOP
        BEGIN
            LOCK pgqueue.job, pgqueue.history, pgqueue.inbox, pgqueue.settler_inbox, pgqueue.schedule,
                pgqueue.gate, pgqueue.rule, pgqueue.rule_change, pgqueue.leader, pgqueue.worker,
                pgqueue.ended_worker, pgqueue.rate_start, pgqueue.note, pgqueue.unique_key,
                pgqueue.cancellation, pgqueue.tally, pgqueue.edge, pgqueue.workflow, pgqueue.addition,
                pgqueue.signal, pgqueue.signal_wait, pgqueue.action_log, pgqueue.encryption,
                pgqueue.worker_order, pgqueue.rescue, pgqueue.total, pgqueue.activity, pgqueue.kind_total,
                pgqueue.kind_mark, pgqueue.migration;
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

-- The last statement needs this to tell what is new. The schema may hold the application's tables too.
SELECT set_config('pgqueue_migration.existing', ARRAY(
    SELECT objid FROM pg_depend
    WHERE refclassid = 'pg_namespace'::regclass
        AND refobjid = (SELECT relnamespace FROM pg_class WHERE oid = 'pgqueue.job'::regclass)
)::text, false);

-- == Which releases may run ==

-- From now on, a worker may run only if its release is no older than the latest migration asks for.
ALTER TABLE pgqueue.migration ADD oldest_release integer;

-- Earlier workers do not know that rule. None may hold a lease, and none can register again.
DO $$
DECLARE
    names text := (SELECT string_agg(name, ', ') FROM pgqueue.worker WHERE NOT lost AND expires_at >= pgqueue.now());
BEGIN
    IF names IS NOT NULL THEN
        RAISE 'stop the workers of the earlier release, and migrate again. These hold leases: %', names;
    END IF;
END $$;

UPDATE pgqueue.worker SET lost = true;

ALTER TABLE pgqueue.worker ADD release integer
CONSTRAINT "stop workers older than pgqueue 0.3.0, and upgrade them" CHECK (release IS NOT NULL OR lost);

-- One that was only suspended must not settle when it wakes. It reads the inbox by this column,
-- which no enqueue or signal names.
ALTER TABLE pgqueue.settler_inbox RENAME id TO place;

-- So nothing is needed of what migration 2 added to keep out the workers of 0.1.0.
DROP FUNCTION pgqueue.guard_rule, pgqueue.guard_tally, pgqueue.refuse_version_1 CASCADE;

DROP FUNCTION pgqueue.insert_plain_job;

DROP VIEW pgqueue.inbox;

ALTER TABLE pgqueue.tally DROP version;

DELETE FROM pgqueue.rule WHERE topic IN ('version', 'completed', 'cancelled');

DELETE FROM pgqueue.rule_change WHERE topic = 'version';

UPDATE pgqueue.leader SET id = 1, expires_at = 0;

-- == Ids that are never reused ==

-- A row's id outlives the row, so these sequences belong to no column. Then TRUNCATE does not restart
-- them, and a script that sets each sequence to its table's highest id does not find them.
ALTER SEQUENCE pgqueue.job_id OWNED BY NONE;

CREATE SEQUENCE pgqueue.worker_id;

CREATE SEQUENCE pgqueue.workflow_id;

SELECT setval('pgqueue.worker_id', pg_sequence_last_value(pg_get_serial_sequence('pgqueue.worker', 'id'))),
    setval('pgqueue.workflow_id', pg_sequence_last_value(pg_get_serial_sequence('pgqueue.workflow', 'id')));

ALTER TABLE pgqueue.worker ALTER id DROP IDENTITY, ALTER id SET DEFAULT nextval('pgqueue.worker_id');

ALTER TABLE pgqueue.workflow ALTER id DROP IDENTITY, ALTER id SET DEFAULT nextval('pgqueue.workflow_id');

-- The highest id that each of these tables has given out, for when its rows have gone.
CREATE TABLE pgqueue.highest_id (name text COLLATE "C" PRIMARY KEY, id bigint NOT NULL)
WITH (vacuum_truncate = false);

-- Moves a table's sequence forward if it is behind the ids in use, as it is after a logical copy.
-- It runs before inserts, so while the sequence is in use it looks only at what is cheap to
-- read. That excludes the table of jobs, where a read would make serializable enqueues conflict.
CREATE FUNCTION pgqueue.repair_ids(table_name text) RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    sequence regclass := CASE table_name
        WHEN 'job' THEN 'pgqueue.job_id'::regclass
        WHEN 'worker' THEN 'pgqueue.worker_id'
        WHEN 'workflow' THEN 'pgqueue.workflow_id'
        WHEN 'settler_inbox' THEN 'pgqueue.inbox_id_seq'
        WHEN 'signal' THEN 'pgqueue.signal_id_seq'
        WHEN 'message' THEN 'pgqueue.message_place_seq'
        WHEN 'action_log' THEN 'pgqueue.action_log_id_seq'
        WHEN 'timing' THEN 'pgqueue.timing_id_seq'
    END;
    given bigint := pg_sequence_last_value(sequence);
    used bigint;
BEGIN
    IF given IS NOT NULL AND table_name NOT IN ('job', 'worker', 'workflow') THEN
        RETURN false;
    ELSIF given IS NOT NULL AND table_name <> 'worker' THEN
        PERFORM FROM pgqueue.highest_id WHERE name = table_name AND id > given
        UNION ALL (SELECT FROM pgqueue.history WHERE table_name = 'job' AND id > given ORDER BY id LIMIT 1);
        IF NOT FOUND THEN
            RETURN false;
        END IF;
    END IF;
    -- Each branch is a statement of its own, so that a lock on another table does not hold it up.
    CASE table_name
        WHEN 'job' THEN used := greatest(
            (SELECT max(id) FROM pgqueue.job), (SELECT max(id) FROM pgqueue.history),
            (SELECT max(job_id) FROM pgqueue.note)
        );
        WHEN 'worker' THEN used := greatest(
            (SELECT max(id) FROM pgqueue.worker), (SELECT max(id) FROM pgqueue.ended_worker)
        );
        WHEN 'workflow' THEN used := greatest(
            (SELECT max(id) FROM pgqueue.workflow),
            (SELECT max(workflow_id) FROM pgqueue.job), (SELECT max(workflow_id) FROM pgqueue.history)
        );
        WHEN 'settler_inbox' THEN used := (SELECT max(place) FROM pgqueue.settler_inbox);
        WHEN 'signal' THEN used := (SELECT max(id) FROM pgqueue.signal);
        WHEN 'message' THEN used := (SELECT max(place) FROM pgqueue.message);
        WHEN 'action_log' THEN used := (SELECT max(id) FROM pgqueue.action_log);
        WHEN 'timing' THEN used := (SELECT max(id) FROM pgqueue.timing);
    END CASE;
    used := greatest(used, (SELECT id FROM pgqueue.highest_id WHERE name = table_name));
    -- The sequence is read again, since others may have drawn ids and committed them meanwhile.
    IF used IS NULL OR used <= pg_sequence_last_value(sequence) THEN
        RETURN false;
    END IF;
    -- With this lock, a second repair cannot take back the ids that were drawn after the first.
    PERFORM pg_advisory_xact_lock(hashtextextended('pgqueue.ids', 0));
    -- The margin covers ids whose rows have gone since the highest was last recorded.
    PERFORM setval(sequence, used + 10000000) WHERE nextval(sequence) <= used;
    RETURN FOUND;
END $$;

CREATE FUNCTION pgqueue.guard_ids() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    repaired boolean := pgqueue.repair_ids(TG_TABLE_NAME);
BEGIN
    RETURN NULL;
END $$;

CREATE SEQUENCE pgqueue.job_id_check;

CREATE FUNCTION pgqueue.check_job_ids() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    expected bigint := coalesce(pg_sequence_last_value('pgqueue.job_id'), 0)
        + floor(date_part('epoch', statement_timestamp()))::bigint * 1000000000;
BEGIN
    IF pgqueue.repair_ids('job') THEN
        PERFORM set_config('pgqueue_ids.repaired_to', currval('pgqueue.job_id')::text, true);
    ELSE
        PERFORM setval('pgqueue.job_id_check', expected);
    END IF;
    RETURN NULL;
END $$;

-- Reading a table would add a quarter to an enqueue's cost. So job_id_check counts along with job_id,
-- at an offset that changes every second. While the two agree, job_id has been checked within this
-- second and has only gone up by one at each insert, so it needs no repair. They are compared in
-- WHEN, which costs less than a call. It must call no function that is written in SQL, such as our
-- clock, since each insert would parse that again.
CREATE TRIGGER guard_ids BEFORE INSERT ON pgqueue.job WHEN (
    nextval('pgqueue.job_id_check') IS DISTINCT FROM
    pg_sequence_last_value('pgqueue.job_id') + floor(date_part('epoch', statement_timestamp()))::bigint * 1000000000
) EXECUTE FUNCTION pgqueue.check_job_ids();

CREATE FUNCTION pgqueue.distrust_job_ids() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM setval('pgqueue.job_id_check', 1);
    -- Release 0.2.0 draws a unique job's id before the insert, and so before the repair.
    IF current_setting('pgqueue_ids.repaired_to', true) <> '' THEN
        IF current_setting('pgqueue_ids.repaired_to') = currval('pgqueue.job_id')::text
            AND EXISTS (SELECT FROM pgqueue.job WHERE created_at = pgqueue.now()) THEN
            RAISE 'the sequence of job ids had been reset, and is now repaired: enqueue the job again';
        END IF;
    END IF;
    RETURN NULL;
END $$;

-- If an insert drew several ids, setting job_id back to the first must not make the two agree.
CREATE TRIGGER guard_ids_after AFTER INSERT ON pgqueue.job WHEN (
    (pg_sequence_last_value('pgqueue.job_id_check') + 1 - pg_sequence_last_value('pgqueue.job_id')) % 1000000000 <> 0
) EXECUTE FUNCTION pgqueue.distrust_job_ids();

CREATE TRIGGER guard_ids BEFORE INSERT ON pgqueue.worker EXECUTE FUNCTION pgqueue.guard_ids();

CREATE TRIGGER guard_ids BEFORE INSERT ON pgqueue.workflow EXECUTE FUNCTION pgqueue.guard_ids();

CREATE TRIGGER guard_ids BEFORE INSERT ON pgqueue.settler_inbox EXECUTE FUNCTION pgqueue.guard_ids();

CREATE TRIGGER guard_ids BEFORE INSERT ON pgqueue.signal EXECUTE FUNCTION pgqueue.guard_ids();

CREATE TRIGGER guard_ids BEFORE INSERT ON pgqueue.action_log EXECUTE FUNCTION pgqueue.guard_ids();

CREATE TRIGGER guard_ids BEFORE INSERT ON pgqueue.timing EXECUTE FUNCTION pgqueue.guard_ids();

-- == No samples of jobs' data ==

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

-- That keeps the samples that exist. Only a superuser may delete them, but setting a column's type
-- to what it is already drops them too, without reading the table. It does rebuild the column's
-- indexes, so such a column of a large table is left alone, and `pgqueue doctor` says what to run.
DO $$
DECLARE
    tables regclass[] := ARRAY[
        'pgqueue.job', 'pgqueue.history', 'pgqueue.note', 'pgqueue.signal', 'pgqueue.schedule',
        'pgqueue.action_log', 'pgqueue.encryption'
    ];
    sampled record;
    statement text;
BEGIN
    IF has_table_privilege('pg_catalog.pg_statistic', 'DELETE') THEN
        DELETE FROM pg_statistic USING pg_attribute
        WHERE (starelid, staattnum) = (attrelid, attnum) AND (
            attrelid = ANY (tables) AND attstattarget = 0
            OR attrelid IN (SELECT indexrelid FROM pg_index WHERE indrelid = ANY (tables))
        );
        RETURN;
    END IF;
    FOR sampled IN
        SELECT attrelid::regclass AS name, attname, attcompression FROM pg_attribute
        WHERE attrelid = ANY (tables) AND attnum > 0 AND NOT attisdropped AND attstattarget = 0
            AND (attname NOT IN ('tags', 'error') OR pg_relation_size(attrelid) < 8 * 2 ^ 20)
    LOOP
        BEGIN
            -- The triggers of `keys require` would forbid the change, and it resets the compression.
            FOREACH statement IN ARRAY (
                SELECT array_agg(format('DROP TRIGGER %I ON %s', tgname, sampled.name))
                    || format('ALTER TABLE %s ALTER %I TYPE text', sampled.name, sampled.attname)
                    || array_agg(pg_get_triggerdef(oid))
                FROM pg_trigger WHERE tgrelid = sampled.name AND tgname LIKE 'encrypted%'
            ) LOOP
                EXECUTE statement;
            END LOOP;
            IF sampled.attcompression = 'l' THEN
                EXECUTE format('ALTER TABLE %s ALTER %I SET COMPRESSION lz4', sampled.name, sampled.attname);
            END IF;
        EXCEPTION WHEN feature_not_supported THEN
            NULL;  -- a view or a policy of the application's uses the column, and doctor reports it
        END;
    END LOOP;
END $$;

ALTER INDEX pgqueue.job_tags ALTER 1 SET STATISTICS 0;

ALTER INDEX pgqueue.history_tags ALTER 1 SET STATISTICS 0;

ALTER INDEX pgqueue.history_failed_tags ALTER 1 SET STATISTICS 0;

ALTER INDEX pgqueue.signal_tags ALTER 1 SET STATISTICS 0;

-- == Vacuum and pruning ==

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

ALTER TABLE pgqueue.total ADD spared bigint, ADD spared_to bigint, ADD spared_at bigint;

-- == Attempts ==

ALTER TABLE pgqueue.job ADD max_attempts_unset boolean, ADD at_most_once boolean;

ALTER TABLE pgqueue.history ADD max_attempts_unset boolean;

-- In both functions, a null max_attempts now leaves the choice to the task that runs the job.
CREATE OR REPLACE FUNCTION pgqueue.insert_job(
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
        kind, queue, priority, grp, max_attempts, args, tags, meta, created_at, run_at, expires_at, state,
        max_attempts_unset
    )
    VALUES (
        kind, queue, priority, grp, coalesce(max_attempts, 25), args, tags, meta, now, due, expires_at, state,
        max_attempts IS NULL
    )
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

CREATE OR REPLACE FUNCTION pgqueue.enqueue(
    kind text,
    args json DEFAULT '{}',
    queue text DEFAULT 'default',
    priority integer DEFAULT 0,
    run_at timestamptz DEFAULT NULL,
    max_attempts integer DEFAULT NULL,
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
    ELSIF (coalesce(max_attempts, 1) >= 1 AND priority > -2147483648) IS NOT TRUE THEN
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
        kind, args, queue, priority, run_at, max_attempts, max_attempts_unset, tags, meta, grp, state, expires_at
    )
    VALUES (
        kind, args::text, queue, priority, due, coalesce(max_attempts, 25), max_attempts IS NULL,
        to_json(nullif(tags, '{}'))::text,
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

-- The attempts before a job's latest wait, which no longer count against it.
ALTER TABLE pgqueue.job ADD prior_attempts integer;

ALTER TABLE pgqueue.history ADD prior_attempts integer;

-- == Failure hooks ==

CREATE TABLE pgqueue.hooked_kind (kind text COLLATE "C" PRIMARY KEY, hooked boolean NOT NULL) WITH (vacuum_truncate = false);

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

-- == Messages and published values ==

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

ALTER TABLE pgqueue.message ALTER payload SET STATISTICS 0, ALTER tags SET STATISTICS 0;

ALTER INDEX pgqueue.message_tags ALTER 1 SET STATISTICS 0;

CREATE TRIGGER guard_ids BEFORE INSERT ON pgqueue.message EXECUTE FUNCTION pgqueue.guard_ids();

-- A database that requires encryption must refuse plain messages too.
DO $$
BEGIN
    IF EXISTS (SELECT FROM pgqueue.encryption WHERE name = 'required') THEN
        CREATE TRIGGER encrypted_message_payload_insert BEFORE INSERT ON pgqueue.message
        FOR EACH ROW WHEN (substr(NEW.payload, 1, 5) <> 'enc1:')
        EXECUTE FUNCTION pgqueue.refuse_plain('this database requires encryption: give Client(keys=), or set PGQUEUE_KEYS');
    END IF;
END $$;

-- For psql, triggers and other languages. It refuses what the Python client refuses.
CREATE FUNCTION pgqueue.send(key text, payload json DEFAULT NULL, id text DEFAULT NULL, tags text[] DEFAULT NULL)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    given text;
BEGIN
    FOREACH given IN ARRAY ARRAY[key, coalesce(id, key)] || tags LOOP
        IF given IS NULL OR length(given) NOT BETWEEN 1 AND 255 OR given ~ '[[:cntrl:]]|^\s|\s$' THEN
            RAISE 'a key, an id and tags need 1 to 255 characters, with no control characters or outer spaces';
        END IF;
    END LOOP;
    IF octet_length(payload::text) > 16777216 OR cardinality(tags) > 100 THEN
        RAISE 'a message takes a payload of at most 16 MiB, and at most 100 tags';
    END IF;
    INSERT INTO pgqueue.message (key, payload, id, tags)
    VALUES ($1, coalesce($2::text, 'null'), $3, to_json(nullif($4, '{}'))::text)
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    INSERT INTO pgqueue.settler_inbox (signal) VALUES (chr(127) || $1);
    PERFORM pgqueue.announce(' ', 'inbox');
    RETURN true;
END $$;

-- How far a function had come when it published a value, so that a replay stores no older one.
ALTER TABLE pgqueue.note ADD version bigint;

-- == Waits and children ==

-- A dead child no longer halts its sequence, so the settler looks at each sequence again.
INSERT INTO pgqueue.settler_inbox (sequence)
SELECT DISTINCT sequence FROM pgqueue.job WHERE sequence IS NOT NULL AND state = 'pending';

DROP INDEX pgqueue.job_waiting;

-- == Schedules ==

-- The bounds of a schedule's ticks, and when it last found its unique job still unfinished.
ALTER TABLE pgqueue.schedule ADD start_at bigint, ADD end_at bigint, ADD last_skipped_at bigint,
    ADD declared_next_at bigint NOT NULL DEFAULT 0;

CREATE INDEX schedule_declared_due ON pgqueue.schedule (declared_next_at) WHERE next_at IS NULL AND NOT paused;

-- == Claims and notices ==

ALTER TABLE pgqueue.worker ADD listening integer;

ALTER TABLE pgqueue.rule_change ADD queue text, ADD grp text;

CREATE TABLE pgqueue.turn (
    queue text,
    priority integer,
    grp text NOT NULL,
    served_at bigint NOT NULL,
    PRIMARY KEY (queue, priority)
) WITH (vacuum_truncate = false);

CREATE TABLE pgqueue.limit_waiter (
    scope text,
    jobs text,
    priority integer,
    worker_id bigint NOT NULL,
    since bigint NOT NULL,
    expires_at bigint NOT NULL,
    PRIMARY KEY (scope, jobs)
) WITH (vacuum_truncate = false);

-- Two commits at a time announce one queue, and any others are left out. The second says so with a
-- "+", and only then do workers keep looking after the notice.
CREATE OR REPLACE FUNCTION pgqueue.notify(queue text, payload text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    -- The locks change ten times a second, in case SET CONSTRAINTS has run this long before commit.
    period bigint := date_part('epoch', clock_timestamp()) * 10;
    of_queue bigint := hashtextextended('pgqueue.jobs ' || queue, period);
    turns bigint := hashtextextended('pgqueue.turns', period);
BEGIN
    IF NOT pg_try_advisory_xact_lock(of_queue) THEN
        IF NOT pg_try_advisory_xact_lock(of_queue # 1) THEN
            RETURN false;
        END IF;
        payload := '+' || payload;
    END IF;
    -- However many queues are busy, three commits at a time name theirs, and one speaks for the rest.
    IF pg_try_advisory_xact_lock(turns) OR pg_try_advisory_xact_lock(turns # 1)
        OR pg_try_advisory_xact_lock(turns # 2) THEN
        RETURN pg_notify('pgqueue.jobs', payload) IS NOT NULL;
    ELSIF pg_try_advisory_xact_lock(turns # 3) THEN
        RETURN pg_notify('pgqueue.jobs', '+') IS NOT NULL;
    END IF;
    RETURN false;
END $$;

-- Only some enqueues defer their notice, so a role that lacked the rights to do so failed only under
-- load. Now it needs none.
ALTER FUNCTION pgqueue.announce SECURITY DEFINER SET search_path = pg_catalog, pg_temp;

REVOKE ALL ON pgqueue.notice FROM PUBLIC;

-- == Monitoring ==

ALTER TABLE pgqueue.kind_total ADD slowdown text, ADD checked_at bigint NOT NULL DEFAULT 0;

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

-- How wide the widest hold on such jobs is: 0 for their queue, 1 for their kind and 2 for their group.
-- It is null if they are not held. A hold's name has a line for each part, up to the last that it gives.
CREATE FUNCTION pgqueue.widest_hold(queue text, kind text, grp text) RETURNS integer LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT min(length(name) - length(replace(name, E'\n', ''))) FROM pgqueue.rule
        WHERE topic = 'pause' AND name = ANY(ARRAY[
            queue, E'\n' || kind, queue || E'\n' || kind, E'\n\n' || grp, queue || E'\n\n' || grp,
            E'\n' || kind || E'\n' || grp, queue || E'\n' || kind || E'\n' || grp
        ] COLLATE "default") AND coalesce(CASE WHEN topic = 'pause' THEN nullif(value, '')::bigint END > pgqueue.now(), true)
    );
END $$;

-- For autoscalers. Keep it in step with the statement of the same name in sqlite/reading.sql.
CREATE FUNCTION pgqueue.demand(queues text[] DEFAULT NULL, cap integer DEFAULT 1000) RETURNS integer
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    now bigint := pgqueue.now();
    wanted text[] COLLATE "C" := coalesce(queues, '{*}');
    patterns text[] := ARRAY(SELECT replace(regexp_replace(name, '[\\%_]', '\\\&', 'g'), '*', '%') FROM unnest(wanted) AS name);
    available text := 'available';  -- As a literal, it would let the planner use job_turn, which has no kinds.
    lane record;
    hold integer;
    skips_left integer := 1000;
    jobs integer;
BEGIN
    IF cardinality(wanted) = 0 OR array_position(wanted, NULL) IS NOT NULL OR (cap > 0) IS NOT TRUE THEN
        RAISE 'demand takes the names of some queues, or NULL for all, and a cap of at least 1';
    END IF;
    SELECT count(*) INTO jobs FROM (
        SELECT FROM pgqueue.job WHERE state = 'running' AND queue LIKE ANY(patterns) LIMIT cap
    ) AS running;
    SELECT jobs + coalesce(sum(size), 0) INTO jobs FROM (
        SELECT queue, kind, grp, count(*) AS size FROM (
            SELECT queue, kind, grp FROM pgqueue.job
            WHERE state IN ('scheduled', 'retryable') AND run_at <= now ORDER BY run_at LIMIT cap
        ) AS due
        WHERE queue LIKE ANY(patterns) GROUP BY queue, kind, grp OFFSET 0
    ) AS timer
    WHERE pgqueue.widest_hold(queue, kind, grp) IS NULL;
    -- One probe finds each lane of available jobs, or passes over a whole queue or kind. No name has
    -- a control character, so none lies between a name and that name with chr(1) after it.
    SELECT '' AS queue, '' AS kind, 0 AS priority, '' AS grp INTO lane;
    WHILE jobs < cap AND skips_left > 0 LOOP
        SELECT queue, kind, priority, grp INTO lane FROM pgqueue.job
        WHERE state <> 'running' AND state = available AND (queue, kind, priority, grp) > (
            lane.queue::text COLLATE "C", lane.kind::text COLLATE "C", lane.priority, lane.grp::text COLLATE "C"
        )
        ORDER BY queue, kind, priority, grp LIMIT 1;
        EXIT WHEN NOT FOUND;
        hold := CASE WHEN lane.queue LIKE ANY(patterns) THEN pgqueue.widest_hold(lane.queue, lane.kind, lane.grp) ELSE 0 END;
        skips_left := skips_left - (hold IS NOT NULL)::integer;
        IF hold IS NULL THEN
            SELECT jobs + count(*) INTO jobs FROM (
                SELECT FROM pgqueue.job
                WHERE state <> 'running' AND state = available AND queue = lane.queue AND kind = lane.kind
                    AND priority = lane.priority AND grp = lane.grp
                ORDER BY run_at LIMIT cap - jobs
            ) AS waiting;
        ELSIF hold = 1 THEN
            lane.kind := lane.kind || chr(1);
        ELSIF hold = 0 THEN
            lane.kind := '';
            lane.queue := (
                SELECT min(greatest(prefix, lane.queue || chr(1))) FROM unnest(wanted) AS name, split_part(name, '*', 1) AS prefix
                WHERE prefix > lane.queue OR starts_with(lane.queue, prefix)
            );
        END IF;
    END LOOP;
    IF jobs > 0 OR skips_left = 0 THEN
        RETURN least(greatest(jobs, 1), cap);
    END IF;
    -- Any worker does these chores. A tick that is late may be one that no live worker declares.
    RETURN (CASE WHEN EXISTS (SELECT FROM pgqueue.worker WHERE NOT lost AND expires_at >= now) THEN
        EXISTS (SELECT FROM pgqueue.schedule WHERE next_at IS NULL AND NOT paused AND declared_next_at <= now - 5000000)
    ELSE
        EXISTS (SELECT FROM pgqueue.schedule WHERE next_at IS NULL AND NOT paused AND declared_next_at <= now)
        OR EXISTS (SELECT FROM pgqueue.schedule WHERE next_at <= now AND NOT paused)
        OR EXISTS (SELECT FROM pgqueue.settler_inbox)
        OR EXISTS (SELECT FROM pgqueue.signal_wait WHERE due_at <= now)
        OR EXISTS (SELECT FROM pgqueue.job WHERE expires_at <= now AND state || '' <> 'running')
        OR EXISTS (SELECT FROM pgqueue.job WHERE state IN ('scheduled', 'retryable') AND run_at <= now ORDER BY run_at OFFSET cap)
    END)::integer;
END $$;

-- == Privileges ==

-- Keep this last. Whoever may use the table of jobs may use the new tables and views in the same
-- ways, and may call the new functions. Whoever may add jobs may draw from the new sequences, and
-- may call the functions for enqueueing, on which migration 2 granted nothing.
DO $$
DECLARE
    existing oid[] := current_setting('pgqueue_migration.existing');
    statement text;
BEGIN
    FOR statement IN
        WITH given AS (
            SELECT relnamespace AS namespace, privilege_type,
                coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS role
            FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
            WHERE oid = 'pgqueue.job'::regclass
        )
        SELECT format('GRANT %s ON %s TO %s', privilege_type, oid::regclass, role)
        FROM given JOIN pg_class ON relnamespace = namespace
        WHERE relkind IN ('r', 'v') AND oid <> ALL (existing)
        UNION
        SELECT format('GRANT USAGE ON SEQUENCE %s TO %s', oid::regclass, role)
        FROM given JOIN pg_class ON relnamespace = namespace
        WHERE relkind = 'S' AND oid <> ALL (existing) AND privilege_type = 'INSERT'
        UNION
        SELECT format('GRANT EXECUTE ON FUNCTION %s TO %s', oid::regprocedure, role)
        FROM given JOIN pg_proc ON pronamespace = namespace
        WHERE prorettype <> 'trigger'::regtype AND (
            oid <> ALL (existing)
            OR privilege_type = 'INSERT' AND proname IN ('enqueue', 'signal', 'insert_job', 'announce', 'notify')
        )
    LOOP
        EXECUTE statement;
    END LOOP;
    PERFORM set_config('pgqueue_migration.existing', '', false);
END $$;
