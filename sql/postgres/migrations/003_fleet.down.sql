-- == Monitoring ==

DROP VIEW pgqueue.jobs;

ALTER TABLE pgqueue.kind_total DROP slowdown, DROP checked_at;

DROP FUNCTION pgqueue.demand, pgqueue.widest_hold;

-- == Claims and notices ==

GRANT SELECT, INSERT, DELETE ON pgqueue.notice TO PUBLIC;

ALTER FUNCTION pgqueue.announce SECURITY INVOKER RESET search_path;

CREATE OR REPLACE FUNCTION pgqueue.notify(queue text, payload text) RETURNS boolean LANGUAGE plpgsql AS $$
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

DROP TABLE pgqueue.turn, pgqueue.limit_waiter;

ALTER TABLE pgqueue.rule_change DROP queue, DROP grp;

ALTER TABLE pgqueue.worker DROP listening;

-- == Schedules ==

-- Release 0.2.0 would fire these outside their bounds.
UPDATE pgqueue.schedule SET paused = true WHERE next_at IS NOT NULL AND coalesce(start_at, end_at) IS NOT NULL;

ALTER TABLE pgqueue.schedule DROP start_at, DROP end_at, DROP last_skipped_at, DROP declared_next_at;

-- == Waits and children ==

CREATE INDEX job_waiting ON pgqueue.job (created_at) WHERE wait IS NOT NULL;

-- == Required encryption ==

-- Release 0.2.0 does not know these triggers of `keys require`, and could never drop them.
DROP TRIGGER IF EXISTS encrypted_encryption_value_insert ON pgqueue.encryption;

DROP TRIGGER IF EXISTS encrypted_encryption_value_update ON pgqueue.encryption;

DROP TRIGGER IF EXISTS encrypted_schedule_args_update ON pgqueue.schedule;

DROP TRIGGER IF EXISTS encrypted_signal_payload_update ON pgqueue.signal;

DROP TRIGGER IF EXISTS encrypted_note_published_insert ON pgqueue.note;

DROP TRIGGER IF EXISTS encrypted_note_secret_insert ON pgqueue.note;

DROP TRIGGER IF EXISTS encrypted_note_published_update ON pgqueue.note;

DROP TRIGGER IF EXISTS encrypted_note_secret_update ON pgqueue.note;

DROP TRIGGER IF EXISTS encrypted_note_step_insert ON pgqueue.note;

DROP TRIGGER IF EXISTS encrypted_note_step_update ON pgqueue.note;

DROP TRIGGER IF EXISTS encrypted_history_args_insert ON pgqueue.history;

DROP TRIGGER IF EXISTS encrypted_history_output_insert ON pgqueue.history;

DROP TRIGGER IF EXISTS encrypted_history_output_update ON pgqueue.history;

-- == Messages and published values ==

DROP FUNCTION pgqueue.send;

DROP TABLE pgqueue.message;

DELETE FROM pgqueue.note WHERE topic = 'published';

ALTER TABLE pgqueue.note DROP version;

-- == Failure hooks ==

DROP TABLE pgqueue.hooked_kind, pgqueue.failure;

-- == Attempts ==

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

CREATE OR REPLACE FUNCTION pgqueue.enqueue(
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

ALTER TABLE pgqueue.job DROP max_attempts_unset, DROP at_most_once;

ALTER TABLE pgqueue.history DROP max_attempts_unset;

ALTER TABLE pgqueue.job DROP prior_attempts;

ALTER TABLE pgqueue.history DROP prior_attempts;

-- == Vacuum and pruning ==

ALTER TABLE pgqueue.total DROP spared, DROP spared_to, DROP spared_at;

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY[
        'history', 'note', 'cancellation', 'unique_key', 'workflow', 'edge', 'addition', 'signal',
        'worker', 'leader', 'worker_order', 'ended_worker', 'rescue', 'rule', 'rule_change', 'gate',
        'rate_start', 'schedule', 'total', 'activity', 'kind_total', 'kind_mark', 'action_log'
    ] LOOP
        EXECUTE 'ALTER TABLE pgqueue.' || name || ' RESET (vacuum_truncate)';
    END LOOP;
END $$;

-- == No samples of jobs' data ==

ALTER TABLE pgqueue.job
    ALTER args SET STATISTICS -1, ALTER errors SET STATISTICS -1, ALTER tags SET STATISTICS -1,
    ALTER meta SET STATISTICS -1;

ALTER TABLE pgqueue.history
    ALTER args SET STATISTICS -1, ALTER errors SET STATISTICS -1, ALTER tags SET STATISTICS -1,
    ALTER meta SET STATISTICS -1, ALTER output SET STATISTICS -1, ALTER error SET STATISTICS -1;

ALTER TABLE pgqueue.note ALTER body SET STATISTICS -1, ALTER detail SET STATISTICS -1;

ALTER TABLE pgqueue.signal ALTER payload SET STATISTICS -1, ALTER tags SET STATISTICS -1;

ALTER TABLE pgqueue.schedule ALTER args SET STATISTICS -1, ALTER spec SET STATISTICS -1;

ALTER TABLE pgqueue.action_log ALTER target SET STATISTICS -1, ALTER outcome SET STATISTICS -1;

ALTER TABLE pgqueue.encryption ALTER value SET STATISTICS -1;

ALTER INDEX pgqueue.job_tags ALTER 1 SET STATISTICS -1;

ALTER INDEX pgqueue.history_tags ALTER 1 SET STATISTICS -1;

ALTER INDEX pgqueue.history_failed_tags ALTER 1 SET STATISTICS -1;

ALTER INDEX pgqueue.signal_tags ALTER 1 SET STATISTICS -1;

-- == Ids that are never reused ==

DROP FUNCTION pgqueue.guard_ids, pgqueue.check_job_ids, pgqueue.distrust_job_ids, pgqueue.repair_ids CASCADE;

DROP SEQUENCE pgqueue.job_id_check;

DROP TABLE pgqueue.highest_id;

ALTER TABLE pgqueue.worker ALTER id DROP DEFAULT, ALTER id ADD GENERATED ALWAYS AS IDENTITY;

ALTER TABLE pgqueue.workflow ALTER id DROP DEFAULT, ALTER id ADD GENERATED ALWAYS AS IDENTITY;

SELECT setval(pg_get_serial_sequence('pgqueue.worker', 'id'), pg_sequence_last_value('pgqueue.worker_id')),
    setval(pg_get_serial_sequence('pgqueue.workflow', 'id'), pg_sequence_last_value('pgqueue.workflow_id'));

DROP SEQUENCE pgqueue.worker_id, pgqueue.workflow_id;

ALTER SEQUENCE pgqueue.job_id OWNED BY pgqueue.job.id;

-- == Which releases may run ==

ALTER TABLE pgqueue.migration DROP oldest_release;

ALTER TABLE pgqueue.worker DROP release;

ALTER TABLE pgqueue.settler_inbox RENAME place TO id;

-- The rest is as migrations 1 and 2 left it.
UPDATE pgqueue.leader SET id = 2, expires_at = 0;

INSERT INTO pgqueue.rule VALUES ('version', '', '0'), ('completed', '', 'inf'), ('cancelled', '', 'inf');

ALTER TABLE pgqueue.tally ADD version integer;

CREATE VIEW pgqueue.inbox AS SELECT id, job_id, workflow_id, sequence FROM pgqueue.settler_inbox WHERE 1 = 0;

CREATE FUNCTION pgqueue.insert_plain_job(text, text, integer, text, integer, text, text, text, text)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    due bigint := pgqueue.now();
    new_id bigint;
BEGIN
    INSERT INTO pgqueue.job (
        kind, queue, priority, grp, max_attempts, args, tags, meta, created_at, run_at, state
    )
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, due, due, 'available')
    RETURNING id INTO new_id;
    IF $9 <> '' THEN
        PERFORM pg_notify('pgqueue.jobs', due || ' ' || $9);
    END IF;
    RETURN new_id;
END $$;

CREATE FUNCTION pgqueue.refuse_version_1() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'the tables are newer than this release of pgqueue: upgrade it to do this';
END $$;

CREATE FUNCTION pgqueue.guard_rule() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pgqueue.refuse_version_1() FROM pgqueue.rule_change
    WHERE version = (SELECT counter FROM pgqueue.gate WHERE scope = 'rules');
    RETURN NULL;
END $$;

CREATE TRIGGER guard_rule BEFORE INSERT OR DELETE ON pgqueue.rule EXECUTE FUNCTION pgqueue.guard_rule();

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
