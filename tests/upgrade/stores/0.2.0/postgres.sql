SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA pgqueue;
CREATE FUNCTION pgqueue.announce(queue text, lane text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    sent integer := coalesce(nullif(current_setting('pgqueue_notices.sent', true), ''), '0');
    payload text := coalesce(CASE WHEN sent < 8 THEN lane END, 'queue ' || queue, '');
    ignored text;
BEGIN
    IF current_setting('pgqueue_notices.last', true) = '"pgqueue".jobs ' || payload THEN
        RETURN false;
    END IF;
    ignored := set_config('pgqueue_notices.sent', (sent + 1)::text, true)
        || set_config('pgqueue_notices.last', '"pgqueue".jobs ' || payload, true);
    IF pg_try_advisory_xact_lock(hashtextextended('"pgqueue".undeferred', 0)) THEN
        RETURN pg_notify('"pgqueue".jobs', payload) IS NOT NULL;
    END IF;
    RETURN "pgqueue".defer_notice(coalesce(queue, ''), payload);
END $$;
CREATE FUNCTION pgqueue.defer_notice(queue text, payload text) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
DECLARE
    place tid;
BEGIN
    INSERT INTO "pgqueue".notice VALUES (queue, payload) RETURNING ctid INTO place;
    DELETE FROM "pgqueue".notice WHERE ctid = place;
    RETURN true;
END $$;
CREATE FUNCTION pgqueue.enqueue(kind text, args json DEFAULT '{}'::json, queue text DEFAULT 'default'::text, priority integer DEFAULT 0, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone, max_attempts integer DEFAULT 25, tags text[] DEFAULT NULL::text[], meta json DEFAULT NULL::json, "group" text DEFAULT NULL::text, expires interval DEFAULT NULL::interval, expires_at timestamp with time zone DEFAULT NULL::timestamp with time zone) RETURNS bigint
    LANGUAGE plpgsql
    AS $_$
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
    due := coalesce((date_part('epoch', run_at) * 1000000)::bigint, "pgqueue".now());
    INSERT INTO "pgqueue".job (
        kind, args, queue, priority, run_at, max_attempts, tags, meta, grp, state, expires_at
    )
    VALUES (
        kind, args::text, queue, priority, due, max_attempts, to_json(nullif(tags, '{}'))::text,
        meta::text, coalesce("group", ''),
        CASE WHEN due > "pgqueue".now() THEN 'scheduled' ELSE 'available' END,
        coalesce(
            due + (date_part('epoch', expires) * 1000000)::bigint,
            (date_part('epoch', expires_at) * 1000000)::bigint
        )
    )
    RETURNING id INTO new_id;
    IF due <= "pgqueue".now() THEN
        PERFORM "pgqueue".announce(
            queue, due || ' ' || json_build_array(queue, priority, coalesce("group", ''), kind)
        );
    END IF;
    RETURN new_id;
END $_$;
CREATE FUNCTION pgqueue.guard_digests() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM FROM "pgqueue".gate WHERE scope = 'digests' AND name = 'plain' FOR KEY SHARE;
    RETURN NULL;
END $$;
CREATE FUNCTION pgqueue.guard_rule() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM "pgqueue".refuse_version_1() FROM "pgqueue".rule_change
    WHERE version = (SELECT counter FROM "pgqueue".gate WHERE scope = 'rules');
    RETURN NULL;
END $$;
CREATE FUNCTION pgqueue.guard_tally() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM "pgqueue".refuse_version_1() WHERE NEW.kept < 0 OR EXISTS (
        SELECT FROM "pgqueue".history AS job
        WHERE state = NEW.state AND queue = NEW.queue AND kind = NEW.kind AND snoozes IS NULL AND (
            name IS NOT NULL AND workflow_id IS NULL
            OR EXISTS (SELECT FROM "pgqueue".note WHERE job_id = job.id AND sort <> 'step')
        )
    );
    RETURN NULL;
END $$;
CREATE FUNCTION pgqueue.insert_job(kind text, queue text, priority integer, grp text, max_attempts integer, args text, tags text, meta text, delay bigint, run_at bigint, expires_at bigint, expires_after bigint, lane text, commits boolean) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    now bigint := "pgqueue".now();
    due bigint := coalesce(run_at, now + delay);
    state text := CASE WHEN due > now THEN 'scheduled' ELSE 'available' END;
    new_id bigint;
    announced boolean;
BEGIN
    expires_at := coalesce(expires_at, due + expires_after);
    INSERT INTO "pgqueue".job (
        kind, queue, priority, grp, max_attempts, args, tags, meta, created_at, run_at, expires_at, state
    )
    VALUES (kind, queue, priority, grp, max_attempts, args, tags, meta, now, due, expires_at, state)
    RETURNING id INTO new_id;
    IF lane IS NULL OR due > now THEN
        RETURN new_id;
    ELSIF commits THEN
        announced := "pgqueue".notify(queue, due || ' ' || lane);
    ELSE
        announced := "pgqueue".announce(queue, due || ' ' || lane);
    END IF;
    RETURN new_id;
END $$;
CREATE FUNCTION pgqueue.insert_plain_job(text, text, integer, text, integer, text, text, text, text) RETURNS bigint
    LANGUAGE plpgsql
    AS $_$
DECLARE
    due bigint := "pgqueue".now();
    new_id bigint;
BEGIN
    INSERT INTO "pgqueue".job (
        kind, queue, priority, grp, max_attempts, args, tags, meta, created_at, run_at, state
    )
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, due, due, 'available')
    RETURNING id INTO new_id;
    IF $9 <> '' THEN
        PERFORM pg_notify('"pgqueue".jobs', due || ' ' || $9);
    END IF;
    RETURN new_id;
END $_$;
CREATE FUNCTION pgqueue.notify(queue text, payload text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    period bigint := date_part('epoch', clock_timestamp()) * 10;
    turns bigint := hashtextextended('"pgqueue".turns', period);
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashtextextended('"pgqueue".jobs ' || queue, period)) THEN
        RETURN false;
    ELSIF pg_try_advisory_xact_lock(turns) OR pg_try_advisory_xact_lock(turns # 1)
        OR pg_try_advisory_xact_lock(turns # 2) THEN
        RETURN pg_notify('"pgqueue".jobs', payload) IS NOT NULL;
    ELSIF pg_try_advisory_xact_lock(turns # 3) THEN
        RETURN pg_notify('"pgqueue".jobs', '') IS NOT NULL;
    END IF;
    RETURN false;
END $$;
CREATE FUNCTION pgqueue.now() RETURNS bigint
    LANGUAGE sql STABLE
    AS $$ SELECT (date_part('epoch', statement_timestamp()) * 1000000)::bigint $$;
CREATE FUNCTION pgqueue.refuse_plain() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE USING ERRCODE = '23Q01', MESSAGE = TG_ARGV[0];
END $$;
CREATE FUNCTION pgqueue.refuse_version_1() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE 'the tables are newer than this release of pgqueue: upgrade it to do this';
END $$;
CREATE FUNCTION pgqueue.send_notice() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    sent boolean;
BEGIN
    IF nullif(current_setting('pgqueue_notices.sent', true), '')::integer > 32 THEN
        PERFORM pg_notify('"pgqueue".jobs', NEW.payload);
    ELSE
        sent := "pgqueue".notify(NEW.queue, NEW.payload);
    END IF;
    RETURN NULL;
END $$;
CREATE FUNCTION pgqueue.signal(key text, payload json DEFAULT NULL::json, tags text[] DEFAULT NULL::text[]) RETURNS boolean
    LANGUAGE plpgsql
    AS $_$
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
    INSERT INTO "pgqueue".signal (key, payload, tags)
    VALUES ($1, coalesce($2::text, 'null'), to_json(nullif($3, '{}'))::text)
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    INSERT INTO "pgqueue".settler_inbox (signal) VALUES ($1);
    PERFORM "pgqueue".announce(' ', 'inbox');
    RETURN true;
END $_$;
CREATE TABLE pgqueue.action_log (
    id bigint NOT NULL,
    at bigint NOT NULL,
    actor text,
    action text NOT NULL,
    target text NOT NULL,
    outcome text,
    key text
);
ALTER TABLE pgqueue.action_log ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pgqueue.action_log_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE pgqueue.activity (
    minute bigint NOT NULL,
    queue text NOT NULL,
    state text NOT NULL,
    jobs bigint NOT NULL,
    waited bigint NOT NULL
);
CREATE TABLE pgqueue.addition (
    job_id bigint NOT NULL,
    digest text NOT NULL COLLATE pg_catalog."C",
    added_id bigint NOT NULL,
    run text NOT NULL
);
CREATE TABLE pgqueue.cancellation (
    job_id bigint NOT NULL,
    erase boolean
);
CREATE TABLE pgqueue.edge (
    parent_id bigint NOT NULL,
    child_id bigint NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C"
);
ALTER TABLE ONLY pgqueue.edge REPLICA IDENTITY FULL;
CREATE TABLE pgqueue.encryption (
    name text NOT NULL COLLATE pg_catalog."C",
    value text
);
CREATE TABLE pgqueue.ended_worker (
    id bigint NOT NULL,
    name text NOT NULL,
    info text NOT NULL,
    ending text NOT NULL,
    exit text,
    started_at bigint NOT NULL,
    ended_at bigint NOT NULL
);
CREATE TABLE pgqueue.gate (
    scope text NOT NULL,
    name text NOT NULL,
    counter bigint NOT NULL
);
CREATE TABLE pgqueue.history (
    id bigint NOT NULL,
    created_at bigint NOT NULL,
    run_at bigint NOT NULL,
    priority integer NOT NULL,
    attempt integer NOT NULL,
    max_attempts integer NOT NULL,
    crashes integer NOT NULL,
    watched boolean NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    grp text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    worker_id bigint,
    claim bigint,
    started_at bigint,
    first_due_at bigint,
    args text NOT NULL,
    tags text,
    meta text,
    errors text,
    unique_key text COLLATE pg_catalog."C",
    sequence text COLLATE pg_catalog."C",
    workflow_id bigint,
    name text COLLATE pg_catalog."C",
    awaits text,
    finished_at bigint NOT NULL,
    output text,
    error text,
    expires_at bigint,
    parent_id bigint,
    snoozes integer,
    unwinding text COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.05');
ALTER TABLE ONLY pgqueue.history ALTER COLUMN output SET COMPRESSION lz4;
CREATE TABLE pgqueue.settler_inbox (
    id bigint NOT NULL,
    job_id bigint,
    workflow_id bigint,
    sequence text,
    durable_id bigint,
    signal text
)
WITH (autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');
CREATE VIEW pgqueue.inbox AS
 SELECT settler_inbox.id,
    settler_inbox.job_id,
    settler_inbox.workflow_id,
    settler_inbox.sequence
   FROM pgqueue.settler_inbox
  WHERE (1 = 0);
ALTER TABLE pgqueue.settler_inbox ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pgqueue.inbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE pgqueue.job (
    id bigint NOT NULL,
    created_at bigint DEFAULT pgqueue.now() NOT NULL,
    run_at bigint NOT NULL,
    priority integer NOT NULL,
    attempt integer DEFAULT 0 NOT NULL,
    max_attempts integer NOT NULL,
    crashes integer DEFAULT 0 NOT NULL,
    watched boolean DEFAULT false NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    grp text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    worker_id bigint,
    claim bigint,
    started_at bigint,
    first_due_at bigint,
    args text NOT NULL,
    tags text,
    meta text,
    errors text,
    unique_key text COLLATE pg_catalog."C",
    sequence text COLLATE pg_catalog."C",
    workflow_id bigint,
    name text COLLATE pg_catalog."C",
    awaits text,
    expires_at bigint,
    parent_id bigint,
    snoozes integer,
    expires_after bigint,
    unreadable_since bigint,
    missing_key text,
    wait text COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');
ALTER TABLE ONLY pgqueue.job ALTER COLUMN args SET COMPRESSION lz4;
CREATE SEQUENCE pgqueue.job_id
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE pgqueue.job_id OWNED BY pgqueue.job.id;
CREATE TABLE pgqueue.kind_mark (
    kind text NOT NULL COLLATE pg_catalog."C",
    at bigint NOT NULL,
    expires_at bigint NOT NULL,
    counts text NOT NULL
);
CREATE TABLE pgqueue.kind_total (
    kind text NOT NULL COLLATE pg_catalog."C",
    latest bigint NOT NULL,
    counts text
)
WITH (fillfactor='50');
CREATE TABLE pgqueue.leader (
    id integer NOT NULL,
    worker_id bigint NOT NULL,
    term bigint NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE pgqueue.migration (
    version integer NOT NULL
);
CREATE TABLE pgqueue.note (
    job_id bigint NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL,
    sort text,
    state text,
    place integer,
    detail text,
    signal text,
    due_at bigint,
    began_at bigint,
    ended_at bigint
);
CREATE UNLOGGED TABLE pgqueue.notice (
    queue text NOT NULL,
    payload text NOT NULL
)
WITH (vacuum_truncate=off);
CREATE TABLE pgqueue.rate_start (
    scope text NOT NULL,
    name text NOT NULL,
    grp text NOT NULL,
    slot bigint NOT NULL,
    jobs integer NOT NULL,
    expires_at bigint NOT NULL,
    recorded_at bigint
);
CREATE TABLE pgqueue.rescue (
    worker_id bigint NOT NULL,
    job_id bigint NOT NULL,
    attempt integer NOT NULL,
    state text NOT NULL,
    at bigint NOT NULL
);
CREATE TABLE pgqueue.rule (
    topic text NOT NULL,
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE pgqueue.rule_change (
    version bigint NOT NULL,
    topic text NOT NULL,
    name text NOT NULL
);
CREATE TABLE pgqueue.schedule (
    name text NOT NULL,
    timing text NOT NULL,
    spec text NOT NULL,
    args text NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    fired_until bigint NOT NULL,
    last_run_at bigint,
    last_job_id bigint,
    next_at bigint,
    jitter bigint DEFAULT 0 NOT NULL,
    gap_from bigint DEFAULT 0 NOT NULL,
    gap_until bigint DEFAULT 0 NOT NULL
);
CREATE TABLE pgqueue.signal (
    key text NOT NULL COLLATE pg_catalog."C",
    id bigint NOT NULL,
    created_at bigint DEFAULT pgqueue.now() NOT NULL,
    payload text NOT NULL,
    tags text
);
ALTER TABLE pgqueue.signal ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pgqueue.signal_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE pgqueue.signal_wait (
    job_id bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    due_at bigint
)
WITH (autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');
CREATE TABLE pgqueue.tally (
    at bigint NOT NULL,
    state text NOT NULL,
    queue text NOT NULL,
    kind text NOT NULL,
    kept bigint NOT NULL,
    ended bigint NOT NULL,
    waited bigint NOT NULL,
    version integer
)
WITH (autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');
ALTER TABLE ONLY pgqueue.tally REPLICA IDENTITY FULL;
CREATE TABLE pgqueue.timing (
    id bigint NOT NULL,
    at bigint NOT NULL,
    body text NOT NULL
)
WITH (autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');
ALTER TABLE pgqueue.timing ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pgqueue.timing_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE pgqueue.total (
    state text NOT NULL,
    queue text NOT NULL,
    kind text NOT NULL,
    kept bigint NOT NULL
);
CREATE TABLE pgqueue.unique_key (
    key text NOT NULL COLLATE pg_catalog."C",
    job_id bigint NOT NULL,
    until text NOT NULL,
    expires_at bigint,
    basis text
);
CREATE TABLE pgqueue.worker (
    id bigint NOT NULL,
    name text NOT NULL,
    state text DEFAULT 'running'::text NOT NULL,
    lost boolean DEFAULT false NOT NULL,
    started_at bigint NOT NULL,
    heartbeat_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    overdue_since bigint,
    stuck text DEFAULT '[]'::text NOT NULL,
    trying bigint,
    info text NOT NULL
);
ALTER TABLE pgqueue.worker ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pgqueue.worker_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE pgqueue.worker_order (
    worker_id bigint NOT NULL,
    wanted text NOT NULL
);
CREATE TABLE pgqueue.workflow (
    id bigint NOT NULL,
    name text NOT NULL,
    created_at bigint NOT NULL
);
ALTER TABLE pgqueue.workflow ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pgqueue.workflow_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE ONLY pgqueue.job ALTER COLUMN id SET DEFAULT nextval('pgqueue.job_id'::regclass);
INSERT INTO pgqueue.activity VALUES (1798912260000000, 'default', 'cancelled', 1, 0);
INSERT INTO pgqueue.activity VALUES (1798912260000000, 'default', 'completed', 2, 200);
INSERT INTO pgqueue.activity VALUES (1798912260000000, 'default', 'dead', 2, 129);
INSERT INTO pgqueue.activity VALUES (1798912260000000, 'default', 'retryable', 2, 0);
INSERT INTO pgqueue.edge VALUES (5, 8, 'satisfied');
INSERT INTO pgqueue.edge VALUES (15, 16, 'pending');
INSERT INTO pgqueue.edge VALUES (13, 14, 'pending');
INSERT INTO pgqueue.edge VALUES (19, 20, 'new');
INSERT INTO pgqueue.encryption VALUES ('used', NULL);
INSERT INTO pgqueue.encryption VALUES ('secret', 'enc1:3740649d:NtivVGdO14Fr4556ti8vuO0z830aF2kC+jTNfqS1BabZnQJfK2LVZ0xLjZe/9/wQk197sm3wwVVSZ5+wVlwInsJz0Uwcdhzx695ivfiAXM6WUI3z2SJOtTgrinQx8Q');
INSERT INTO pgqueue.ended_worker VALUES (1, 'host:19842', '{"threads": 10, "schedules": [], "keys": ["3740649d"], "kinds": ["refund", "pack", "order"], "aliases": {}, "limits": {}, "host": "host", "pid": 19842, "queues": null}', 'stopped', NULL, 1798912283779099, 1798912284063535);
INSERT INTO pgqueue.ended_worker VALUES (2, 'host:19842', '{"threads": 10, "schedules": ["yearly", "hourly"], "keys": ["3740649d"], "kinds": ["job"], "aliases": {}, "limits": {}, "host": "host", "pid": 19842, "queues": null}', 'stopped', NULL, 1798912284235060, 1798912284355814);
INSERT INTO pgqueue.ended_worker VALUES (3, 'host:19842', '{"threads": 10, "schedules": [], "keys": ["3740649d"], "kinds": ["job"], "aliases": {}, "limits": {}, "host": "host", "pid": 19842, "queues": null}', 'stopped', NULL, 1798912284491712, 1798912284753630);
INSERT INTO pgqueue.gate VALUES ('rules', '2', 9);
INSERT INTO pgqueue.history VALUES (6, 1483552283886249, 1483552283886249, 0, 1, 25, 0, false, 'completed', 'default', '', 'pack', 1, 2, 1483552283935392, NULL, 'enc1:3740649d:mvjs82ZfTbYfgqVrHCLG2Z8eF/xZuzJyIaywDNrLEKfhHCBBsxKgZI819fVII0vMyEk', NULL, NULL, NULL, NULL, NULL, NULL, 'parcels', NULL, 1483552283950451, 'enc1:3740649d:JKU6TI5iN4Le7j1phPZiHbmAnlHkIFEln//caeIvzR1z+XmB5GSp1A', NULL, NULL, 4, NULL, NULL);
INSERT INTO pgqueue.history VALUES (5, 1483552283745943, 1483552283745943, 0, 1, 25, 0, false, 'dead', 'default', '', 'order', 1, 1, 1483552283822930, NULL, 'enc1:3740649d:iiHJbIQu7VI9U9HqqHFCrpsGXvAzsv82bpA5Lhbccoy1I1S3yRfvVrrfeXfroEA', NULL, NULL, '[[1,1798912283880189,["","enc1:3740649d:gzvZZ8C96xvHkNMJC/qmM2khkg3i5cw6zuP20oGbTlTAj5qcyVZUoTI/"],null]]', NULL, NULL, NULL, NULL, NULL, 1483552283886223, NULL, '
enc1:3740649d:R/4dYgLxxGUpnNEfLeDoDWHWSKVmtq6GIsaLtwJSHNBkxcmkS+MCURyA', NULL, NULL, 0, 'undoing');
INSERT INTO pgqueue.history VALUES (12, 1483552284405930, 1483552284405930, 0, 0, 25, 0, false, 'cancelled', 'default', '', 'job', NULL, NULL, NULL, NULL, 'enc1:3740649d:342rUN51ih689HhTg76PCOnu3c1IBdQijGH96DydsoUAUOAyJI5OtakRcsZkqEcqmLNIOpgVD0pCOyw', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1483552284413978, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO pgqueue.history VALUES (9, 1483552284391222, 1483552284391222, 0, 1, 25, 0, false, 'completed', 'default', '', 'job', 3, 1, 1483552284542675, NULL, 'enc1:3740649d:gBzm7/lrde7dbPr6RMa5jQFXc4NSEL2cB6tkYobeolhlnNZkuznJhie0YttafvNx/Iy+KXJMWFKErM0', '["a"]', '{"m":1}', NULL, 'h1462331735d23d037eaf8e9fce91a045', NULL, NULL, NULL, NULL, 1483552284564042, 'enc1:3740649d:DPHNI6uedSMj0vfSFaySF3tuyJfM4DNVoXN34wDE6n4g0taJgiNA6g', NULL, NULL, NULL, 0, NULL);
INSERT INTO pgqueue.history VALUES (10, 1483552284394843, 1483552284621144, 0, 1, 25, 0, true, 'dead', 'default', '', 'job', 3, 7, 1483552284674399, NULL, 'enc1:3740649d:ww7MVmw8ifkED9BnGFHkpqmpDH8G7ZYt+/W7CAFK/q3SwWRj4iyJdYtphq6T5ur+2XahsYIMGQ', NULL, NULL, '[[1,1798912284685520,["","enc1:3740649d:ZSJJcUa4lNbV9ENOwhSQA+0blUWvXQSz0yQZXOq4dz8"],null]]', NULL, 'halted', NULL, NULL, NULL, 1483552284697759, NULL, '
enc1:3740649d:4fVJM8xy8Tmqa5S8p7DSjQpTGfooBHzqJJtevQVFdEk', NULL, NULL, 0, NULL);
INSERT INTO pgqueue.job VALUES (2, 1483552283737069, 1483552283737069, 0, 0, 25, 0, false, 'pending', 'default', '', 'order', NULL, NULL, 1483552283822930, 1483552283737069, 'enc1:3740649d:jHsa8HjEVEEmX0hmGAzAvI3Qo45RcMOPepz/gSR4wEyEJygG0xkVwP7POPC6nR8', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'waiting');
INSERT INTO pgqueue.job VALUES (7, 1483552283886249, 1483552283886249, 0, 0, 25, 0, false, 'available', 'default', 'held', 'pack', NULL, NULL, NULL, NULL, 'enc1:3740649d:bi/QFNquKdhsO9GXSAUHHj53+oxfGcjcPnpiMRflrEExvPgJw96aBshZtSa0GDWIloc', NULL, NULL, NULL, NULL, NULL, NULL, 'parcels', NULL, NULL, 4, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (3, 1483552283741376, 4637152283880189, 0, 0, 25, 0, false, 'scheduled', 'default', '', 'order', NULL, NULL, 1483552283822930, 1483552283741376, 'enc1:3740649d:VQSZ2eRKxRa7MPyn0z+gX2EgsXUfDOa7NHuznawnUpdHuleojOyZTXtfU7/jMEg', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'nap');
INSERT INTO pgqueue.job VALUES (4, 1483552283745421, 1483552283745421, 0, 0, 25, 0, false, 'pending', 'default', '', 'order', NULL, NULL, 1483552283822930, 1483552283745421, 'enc1:3740649d:BW6ZvFc+Zvoid/xGDtUQ+OkqzpQWNNvWOYFeeJGIMAk2xafWZ9XnBgas9Lk9ow', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'parcels');
INSERT INTO pgqueue.job VALUES (1, 1483552283730109, 1483552283730109, 0, 0, 25, 0, false, 'pending', 'default', '', 'order', NULL, NULL, 1483552283822930, 1483552283730109, '{"label":"signalled"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'signalled');
INSERT INTO pgqueue.job VALUES (8, 1483552283961580, 1483552284017567, 0, 0, 25, 0, false, 'available', 'default', '', 'refund', NULL, NULL, NULL, NULL, 'enc1:3740649d:BhdCcglrBU66CvhKzGw8Y6mbsvPF2rgNGYeoidTgFOc4aIQ2JYbPNsxK8mKZlZKCN0uZzmC0cg', NULL, NULL, NULL, NULL, NULL, NULL, 'refund', NULL, NULL, 5, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (11, 1483552284404971, 1483552284404971, 0, 0, 25, 0, true, 'pending', 'default', '', 'job', NULL, NULL, NULL, NULL, 'enc1:3740649d:x+O2ucQowsqhZhzKzCEmScd0HlsXHJJ4h8zA+ZCiX9jZA90zhG3ANGWmLd128X2iWC4lgTidhOA', NULL, NULL, NULL, NULL, 'halted', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (14, 1483552284444261, 1483552284444261, 0, 0, 25, 0, false, 'pending', 'default', '', 'job', NULL, NULL, NULL, NULL, 'enc1:3740649d:iHSryoNkFpAJF5AY7jhdPHYTccuJAXODI+RcdCdDjiyKee+ahknjYy8Sg1I2b3nNmznDskqVvw', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (16, 1483552284449572, 1483552284449572, 0, 0, 25, 0, true, 'pending', 'default', '', 'job', NULL, NULL, NULL, NULL, 'enc1:3740649d:CeSui9g+5BqAXTJiLf3expexcy3cTrHCnTJEVoukMpGBaN1qXF0W/QG2eiM', NULL, NULL, NULL, NULL, NULL, 1, 'ship', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (17, 1483552284449572, 1483552284449572, 0, 0, 25, 0, true, 'pending', 'default', '', 'job', NULL, NULL, NULL, NULL, 'enc1:3740649d:wVIhdGnYPgB7I48i8XtIF+bQzVKibrarjOcTei55sTIoz8v3wGb2T5gN0JbpiGJa7WU', NULL, NULL, NULL, NULL, NULL, 1, 'on_success', 'success', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (13, 1483552284442248, 4637152284579201, 0, 1, 25, 0, true, 'retryable', 'default', '', 'job', NULL, NULL, 1483552284572971, 1483552284442248, 'enc1:3740649d:xqBob42BMjvqMNk4QDESvBy/BGKjRld7+Q0AvS9krKewJhLpSFglCH1LIUg6kYNm3Ej8XIFWkDMesQtTgQ', NULL, NULL, '[[1,1798912284578173,["","enc1:3740649d:6rTsjgKY5SQkDOlXUZiGLOV9qV+MhnRL104CztwpGegB4nNdpenkh0YWs0I8CKVdeKCG3p5VT/KMDQA"],null]]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (15, 1483552284449572, 4637152284635226, 0, 1, 25, 0, true, 'retryable', 'default', '', 'job', NULL, NULL, 1483552284584520, 1483552284449572, 'enc1:3740649d:vJILdLnEPNDfri7A461SB+T+4F3F/xpe9KJol6NMELyDCkRlwV88c6AYXSErPIA6D+qf3lht8yGM3g', NULL, NULL, '[[1,1798912284630355,["","enc1:3740649d:6ZxD7KTXxRFqfYhp4VgOnbe5jOdgPsReKO3cXzHb1aVa9OUloCVb0/xHNjoO8IK4bARUpj2Jlb6flW0"],null]]', NULL, NULL, 1, 'charge', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (18, 1483552284851874, 1483552284851874, 0, 1, 25, 0, false, 'running', 'default', '', 'job', 4, 1, 1483552284968860, NULL, 'enc1:3740649d:fD5ir4ngHHthQ721RSxNxU1ypvn1QuyiwZu0QHG3chdgfF1NCMRc4BEy8n8wCkoLIaYDOI/uHsC+U4Ze', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (20, 1483552285982640, 1483552285982640, 0, 0, 25, 0, false, 'pending', 'default', '', 'job', NULL, NULL, NULL, NULL, 'enc1:3740649d:lNsqtWdYpy3zqd7NSIUbHW6isP9uUcAp0dHgFhEdFXG71Xtzz1IhnVBsTba70aWwq6iYE5jvocpQ7Qs', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (19, 1483552285965521, 1483552285965521, 3, 0, 25, 0, false, 'available', 'default', 'acme', 'job', NULL, NULL, NULL, NULL, 'enc1:3740649d:97QmGaaLbnUDwY30aDYZ9hDD9DWR9dj7I2YoASOv1fzLPP6RQtmpnlXaSr3fzoUeI+u3nsmQ6zgzJMM', NULL, NULL, NULL, 'h7730bc14d4ba2020164b125404cac350', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (21, 1483552285985022, 4637152285985022, 0, 0, 25, 0, false, 'scheduled', 'default', '', 'job', NULL, NULL, NULL, NULL, 'enc1:3740649d:rI5dBpoC7aEgcvGKvqRMvqvR3Szryy1TGG/j9c/soijO6HKRUH0AltErDrRt8Ll8qRebGvlBAUI82z8', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (22, 1483552285990092, 1483552285990092, 0, 0, 25, 0, false, 'available', 'paused', '', 'job', NULL, NULL, NULL, NULL, 'enc1:3740649d:4Ou9xmQyVj2i9mn6jNXz2WyvbQqVY0NTQ013KTcVyzLwjX9laWfo9SkUAb8u7FXxTaaxphdVZrs', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (23, 1483552285993295, 1483552285993295, 0, 0, 25, 0, true, 'available', 'default', '', 'job', NULL, NULL, NULL, NULL, 'enc1:3740649d:J13pg4u+GohYJ4J9LKg90gX2t4/eeBkfW/Wl9NA8waHNytOxmyBvmxDp8eZoKQ', NULL, NULL, NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (24, 1483552285993295, 1483552285993295, 0, 0, 25, 0, true, 'pending', 'default', '', 'job', NULL, NULL, NULL, NULL, 'enc1:3740649d:zwzhkZDJhO3oE5NxwCuRpqVgEvW2YW7FXPaHMuDKysJljRKW1mM0bMIdI1DxmutJPg', NULL, NULL, NULL, NULL, NULL, 2, 'on_finish', 'finish', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.kind_mark VALUES ('order', 1798912200000000, 1799517000000000, '[[0,0,0],[],[]]');
INSERT INTO pgqueue.kind_mark VALUES ('pack', 1798912200000000, 1799517000000000, '[[0,0,0],[],[]]');
INSERT INTO pgqueue.kind_mark VALUES ('job', 1798912200000000, 1799517000000000, '[[0,0,0],[],[]]');
INSERT INTO pgqueue.kind_total VALUES ('order', 1798912200000000, '[[0,0,1],[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,2,0,0,0,0,2],[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,4,1]]');
INSERT INTO pgqueue.kind_total VALUES ('pack', 1798912200000000, '[[1,0,0],[1],[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1]]');
INSERT INTO pgqueue.kind_total VALUES ('job', 1798912200000000, '[[1,2,1],[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,0,1,0,0,0,0,0,1],[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,0,0,0,0,2,1]]');
INSERT INTO pgqueue.leader VALUES (2, 2, 1, 1798912314306077);
INSERT INTO pgqueue.migration VALUES (1);
INSERT INTO pgqueue.migration VALUES (2);
INSERT INTO pgqueue.note VALUES (2, 'step', 'refund', 'enc1:3740649d:R5SXaFLljA1i67XAnCCEw8XXF6Tze2RiKL7BI0vLzMEUG8AdK6rLMiiKsF6i+z1lmGjRuhMUiw', 'undo', 'done', 1, '{"kind": "refund", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": null, "meta": null, "sequence": null, "name": "refund", "awaits": null, "unique": null, "after": [], "expires_at": null, "expires_after": null, "parent_id": 2}', NULL, NULL, 1483552283842067, 1483552283842067);
INSERT INTO pgqueue.note VALUES (3, 'step', 'refund', 'enc1:3740649d:8TeC+6jT97tAALnEzsbVGw3JRMlVKHRgFYaBH151EQDZhLEEX/IlAcv0lIMUh5IH2f+LLkXEEg', 'undo', 'done', 1, '{"kind": "refund", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": null, "meta": null, "sequence": null, "name": "refund", "awaits": null, "unique": null, "after": [], "expires_at": null, "expires_after": null, "parent_id": 3}', NULL, NULL, 1483552283844302, 1483552283844302);
INSERT INTO pgqueue.note VALUES (4, 'step', 'refund', 'enc1:3740649d:TIqWv0LqLMFads9cKbm7WcklUUH+atW7cKcQ5w0KXvprJw4CdCnQZ37QRRI6+rbcFgvjQpnw', 'undo', 'done', 1, '{"kind": "refund", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": null, "meta": null, "sequence": null, "name": "refund", "awaits": null, "unique": null, "after": [], "expires_at": null, "expires_after": null, "parent_id": 4}', NULL, NULL, 1483552283844302, 1483552283844302);
INSERT INTO pgqueue.note VALUES (5, 'step', 'refund', 'enc1:3740649d:BhdCcglrBU66CvhKzGw8Y6mbsvPF2rgNGYeoidTgFOc4aIQ2JYbPNsxK8mKZlZKCN0uZzmC0cg', 'undo', 'done', 1, '{"kind": "refund", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": null, "meta": null, "sequence": null, "name": "refund", "awaits": null, "unique": null, "after": [], "expires_at": null, "expires_after": null, "parent_id": 5}', NULL, NULL, 1483552283844302, 1483552283844302);
INSERT INTO pgqueue.note VALUES (1, 'step', 'refund', 'enc1:3740649d:NyNk9v14t6cQiq72IPHTkGtgkw0/DEg2YPs10FH+8KBNLH93yi3yIk0NllZtOYoDk4SF+06hBo6T', 'undo', 'done', 1, '{"kind": "refund", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": null, "meta": null, "sequence": null, "name": "refund", "awaits": null, "unique": null, "after": [], "expires_at": null, "expires_after": null, "parent_id": 1}', NULL, NULL, 1483552283844302, 1483552283844302);
INSERT INTO pgqueue.note VALUES (2, 'step', 'charge', 'enc1:3740649d:A/mXfaeiTlmfKgE3KoBCJipR24zZDpg5hGZx6b2r02PpxOusbb5fLk/k3pg', 'step', 'done', 2, NULL, NULL, NULL, 1483552283844302, 1483552283844302);
INSERT INTO pgqueue.note VALUES (3, 'step', 'charge', 'enc1:3740649d:IPQyPntjcZDb4+y89c3w+0KStjdhSJvd23kl8/Oe2h6WQoLBA//ndA2rI9g', 'step', 'done', 2, NULL, NULL, NULL, 1483552283853274, 1483552283853274);
INSERT INTO pgqueue.note VALUES (4, 'step', 'charge', 'enc1:3740649d:e0I3qCwzZzoNcbEmdx0yvHaUTG2J9cmF58xhvOLB/xH4XPvLM8JBnLQ1Reo', 'step', 'done', 2, NULL, NULL, NULL, 1483552283853274, 1483552283853274);
INSERT INTO pgqueue.note VALUES (5, 'step', 'charge', 'enc1:3740649d:ssBSzYApbeMrhdtb8+yMXkPwuPFzaMjkWlTGqRTTiUNwv1ZU5YReokUg560', 'step', 'done', 2, NULL, NULL, NULL, 1483552283853274, 1483552283853274);
INSERT INTO pgqueue.note VALUES (1, 'step', 'charge', 'enc1:3740649d:cc1e6y1JgPxhzy3LNyfgxH21FQWGoQPXbzCUuMTApAX6HqC6mWifzU89rmo', 'step', 'done', 2, NULL, NULL, NULL, 1483552283853274, 1483552283853274);
INSERT INTO pgqueue.note VALUES (2, 'step', 'waiting', 'enc1:3740649d:OWVBtua1Y6JjkKB5cBwa7YUGF51wRQhkkih60lcpuTg', 'signal', 'waiting', 3, '["waiting"]', NULL, 4637152283859013, 1483552283869089, NULL);
INSERT INTO pgqueue.note VALUES (4, 'step', 'parcels', 'enc1:3740649d:phGYJpmY9hjmlrPPVhQDg/JhDWNgYhtuqLFX2dRmNgxUo2fBF1U68wiQbYCju+c', 'map', 'waiting', 3, NULL, NULL, NULL, 1483552283889531, NULL);
INSERT INTO pgqueue.note VALUES (3, 'step', 'nap', 'enc1:3740649d:h3oS7uG518YAi8SucXVO+57kmswBTmXRmmK6/e9LrUg', 'wait', 'waiting', 3, NULL, NULL, 4637152283880189, 1483552283894738, NULL);
INSERT INTO pgqueue.note VALUES (1, 'step', 'signalled', 'enc1:3740649d:+IgsQbD8V4jQxa47eTFt0VC20ktYIq8GFpG8fjeOIYQ', 'signal', 'waiting', 3, '["signalled"]', NULL, 4637152283908133, 1483552283909851, NULL);
INSERT INTO pgqueue.note VALUES (9, 'step', 'first', 'enc1:3740649d:+7T5/qxD5Zb6Y8QaiQxwBZQERic+BMRRafuPgjwwMAWxoPbhscMnQdc2', 'step', 'done', 1, NULL, NULL, NULL, 1483552284553228, 1483552284553228);
INSERT INTO pgqueue.note VALUES (9, 'progress', '', '[1, 2, ["", "enc1:3740649d:lG7OfFcWWm7bPkH7A5ZR3cWbpptf3+dX/NRW7ccs4PAfFvE01H4"]]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.note VALUES (13, 'step', 'first', 'enc1:3740649d:E6e7gK1zf10M7sRwroD272Dou4lU7i9AFXFA/TBkRkDlxOHso36tMfXX', 'step', 'done', 1, NULL, NULL, NULL, 1483552284574897, 1483552284574897);
INSERT INTO pgqueue.note VALUES (13, 'progress', '', '[1, 2, ["", "enc1:3740649d:pSvTrvnN1DiREN/zOBSScQ7paPVUUgVh0l6jG1bbiBy+UpBv+g4"]]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.note VALUES (15, 'step', 'first', 'enc1:3740649d:lYIMo8HRl354zrEAOyx7dpR4Q2/OW/5cIQK+xnJg3jTEmeQJ658ckYMh', 'step', 'done', 1, NULL, NULL, NULL, 1483552284587257, 1483552284587257);
INSERT INTO pgqueue.note VALUES (15, 'progress', '', '[1, 2, ["", "enc1:3740649d:Y8GEnAcfbMARuDOSMHprg+CnH48M1WTiTu8tRG1Nr1wnqffjuxs"]]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.note VALUES (10, 'step', 'first', 'enc1:3740649d:F84kwpj9VFF9pFMDJGsMnZNQXp9MQdPveTOy2DhjUYiZ0Aft7sgMQqDR', 'step', 'done', 1, NULL, NULL, NULL, 1483552284680241, 1483552284680241);
INSERT INTO pgqueue.note VALUES (10, 'progress', '', '[1, 2, ["", "enc1:3740649d:LC9ukZlPtHm62nZbz96lDBxgdeVhlWWrhIvYbNuifWGh9oDpcms"]]', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.note VALUES (18, 'step', 'first', 'enc1:3740649d:4yJ577H141QBUKvZu1djv317meMte7SEBd1+L521VPddx9G46l1ACqmL', 'step', 'done', 1, NULL, NULL, NULL, 1483552284998324, 1483552284998324);
INSERT INTO pgqueue.rate_start VALUES ('kind', 'job', '', 1797115169373, 1, 1483552285569354, 1483552284544354);
INSERT INTO pgqueue.rate_start VALUES ('kind', 'job', '', 1797115169403, 1, 1483552285598600, 1483552284573600);
INSERT INTO pgqueue.rate_start VALUES ('kind', 'job', '', 1797115169415, 1, 1483552285609956, 1483552284584956);
INSERT INTO pgqueue.rate_start VALUES ('kind', 'job', '', 1797115169505, 1, 1483552285701693, 1483552284676693);
INSERT INTO pgqueue.rate_start VALUES ('kind', 'job', '', 1797115169800, 1, 1483552285997344, 1483552284972344);
INSERT INTO pgqueue.rule VALUES ('version', '', '0');
INSERT INTO pgqueue.rule VALUES ('completed', '', 'inf');
INSERT INTO pgqueue.rule VALUES ('cancelled', '', 'inf');
INSERT INTO pgqueue.rule VALUES ('keep completed', '', 'inf');
INSERT INTO pgqueue.rule VALUES ('keep cancelled', '', '3153600000.0');
INSERT INTO pgqueue.rule VALUES ('keep signals', '', 'inf');
INSERT INTO pgqueue.rule VALUES ('pause', '
held', '');
INSERT INTO pgqueue.rule VALUES ('pause', '
refund', '');
INSERT INTO pgqueue.rule VALUES ('keep completed', 'forgetful', '0.0');
INSERT INTO pgqueue.rule VALUES ('kind', 'job', '{"concurrency": 1, "rate": 1000, "per": 1.0, "per_group": true}');
INSERT INTO pgqueue.rule VALUES ('pause', 'paused', '');
INSERT INTO pgqueue.rule_change VALUES (0, 'version', '');
INSERT INTO pgqueue.rule_change VALUES (1, 'keep completed', '');
INSERT INTO pgqueue.rule_change VALUES (2, 'keep cancelled', '');
INSERT INTO pgqueue.rule_change VALUES (3, 'keep signals', '');
INSERT INTO pgqueue.rule_change VALUES (4, 'pause', '
held');
INSERT INTO pgqueue.rule_change VALUES (5, 'pause', '
refund');
INSERT INTO pgqueue.rule_change VALUES (6, 'keep completed', 'forgetful');
INSERT INTO pgqueue.rule_change VALUES (7, 'kind', 'job');
INSERT INTO pgqueue.rule_change VALUES (8, 'pause', 'paused');
INSERT INTO pgqueue.schedule VALUES ('stored', '["0 9 1 1 *", "UTC"]', '{"kind": "job", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": null, "meta": null, "sequence": null, "name": null, "awaits": null, "unique": null, "after": [], "expires_at": null, "expires_after": null, "parent_id": null}', 'enc1:3740649d:TGMTcHFXWgM1oYYfUVHpmsyRgFSItKCWuRzHHVcTO/sI0ZofYWtr/MXo/MV7AGB2G1rt', false, 1483552283705480, NULL, NULL, 1514970000000000, 0, -315360000000000, -315360000000000);
INSERT INTO pgqueue.schedule VALUES ('yearly', '["0 9 1 1 *", "Asia/Tokyo"]', '{"kind": "job", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": "[\"yearly\"]", "meta": null, "sequence": null, "name": null, "awaits": null, "unique": null, "after": [], "expires_at": null, "expires_after": null, "parent_id": null}', 'enc1:3740649d:wLPrttXnM1j6Bz1CcagCsh+orLH2IZdvvmGt1XgL', false, 1483552284226947, NULL, NULL, NULL, 0, -315360000000000, -315360000000000);
INSERT INTO pgqueue.schedule VALUES ('hourly', '3600000000', '{"kind": "job", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": null, "meta": null, "sequence": null, "name": null, "awaits": null, "unique": {"key": null, "fields": null, "per_queue": false, "period": null, "until": "finished", "replace": false}, "after": [], "expires_at": null, "expires_after": null, "parent_id": null}', 'enc1:3740649d:ryaUE79B29HZjbS61Zk2YBVX6ljMii/hqMPwsR5R', true, 1483552284226947, NULL, NULL, NULL, 0, -315360000000000, -315360000000000);
INSERT INTO pgqueue.settler_inbox OVERRIDING SYSTEM VALUE VALUES (13, 20, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.settler_inbox OVERRIDING SYSTEM VALUE VALUES (14, 24, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.settler_inbox OVERRIDING SYSTEM VALUE VALUES (15, NULL, NULL, NULL, NULL, 'signalled');
INSERT INTO pgqueue.signal OVERRIDING SYSTEM VALUE VALUES ('signalled', 1, 1483552285997615, 'enc1:3740649d:Htzi21iT8cRhW4aWRDq5+sqVDDu17BJsnMsqi1s+1YoYgyh/S2M', NULL);
INSERT INTO pgqueue.signal_wait VALUES (2, 'waiting', 4637152283859013);
INSERT INTO pgqueue.signal_wait VALUES (1, 'signalled', 4637152283908133);
INSERT INTO pgqueue.total VALUES ('completed', 'default', 'pack', 1);
INSERT INTO pgqueue.total VALUES ('dead', 'default', 'order', 1);
INSERT INTO pgqueue.total VALUES ('cancelled', 'default', 'job', 1);
INSERT INTO pgqueue.total VALUES ('completed', 'default', 'job', 1);
INSERT INTO pgqueue.total VALUES ('dead', 'default', 'job', 1);
INSERT INTO pgqueue.unique_key VALUES ('h1462331735d23d037eaf8e9fce91a045', 9, 'finished', 4637152284389664, '[[], false]');
INSERT INTO pgqueue.unique_key VALUES ('h7730bc14d4ba2020164b125404cac350', 19, 'finished', NULL, '[[], false]');
INSERT INTO pgqueue.worker OVERRIDING SYSTEM VALUE VALUES (4, 'crashed', 'running', false, 1798912284905594, 1798912284905594, 1798912285905594, NULL, '[]', NULL, '{"threads": 10, "schedules": [], "keys": ["3740649d"], "kinds": ["job"], "aliases": {}, "limits": {}, "host": "host", "pid": 20102, "queues": null}');
INSERT INTO pgqueue.workflow OVERRIDING SYSTEM VALUE VALUES (1, 'order', 1483552284446659);
INSERT INTO pgqueue.workflow OVERRIDING SYSTEM VALUE VALUES (2, 'batch', 1483552285992922);
SELECT pg_catalog.setval('pgqueue.action_log_id_seq', 1, false);
SELECT pg_catalog.setval('pgqueue.inbox_id_seq', 15, true);
SELECT pg_catalog.setval('pgqueue.job_id', 24, true);
SELECT pg_catalog.setval('pgqueue.signal_id_seq', 1, true);
SELECT pg_catalog.setval('pgqueue.timing_id_seq', 3, true);
SELECT pg_catalog.setval('pgqueue.worker_id_seq', 4, true);
SELECT pg_catalog.setval('pgqueue.workflow_id_seq', 2, true);
ALTER TABLE ONLY pgqueue.action_log
    ADD CONSTRAINT action_log_key_key UNIQUE (key);
ALTER TABLE ONLY pgqueue.action_log
    ADD CONSTRAINT action_log_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pgqueue.activity
    ADD CONSTRAINT activity_pkey PRIMARY KEY (minute, queue, state);
ALTER TABLE ONLY pgqueue.addition
    ADD CONSTRAINT addition_pkey PRIMARY KEY (job_id, digest, added_id);
ALTER TABLE ONLY pgqueue.cancellation
    ADD CONSTRAINT cancellation_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY pgqueue.encryption
    ADD CONSTRAINT encryption_pkey PRIMARY KEY (name);
ALTER TABLE ONLY pgqueue.ended_worker
    ADD CONSTRAINT ended_worker_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pgqueue.gate
    ADD CONSTRAINT gate_pkey PRIMARY KEY (scope, name);
ALTER TABLE ONLY pgqueue.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pgqueue.settler_inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pgqueue.job
    ADD CONSTRAINT job_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pgqueue.kind_mark
    ADD CONSTRAINT kind_mark_pkey PRIMARY KEY (kind, at);
ALTER TABLE ONLY pgqueue.kind_total
    ADD CONSTRAINT kind_total_pkey PRIMARY KEY (kind);
ALTER TABLE ONLY pgqueue.leader
    ADD CONSTRAINT leader_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pgqueue.migration
    ADD CONSTRAINT migration_pkey PRIMARY KEY (version);
ALTER TABLE ONLY pgqueue.note
    ADD CONSTRAINT note_pkey PRIMARY KEY (job_id, topic, name);
ALTER TABLE ONLY pgqueue.rate_start
    ADD CONSTRAINT rate_start_pkey PRIMARY KEY (scope, name, grp, slot);
ALTER TABLE ONLY pgqueue.rescue
    ADD CONSTRAINT rescue_pkey PRIMARY KEY (worker_id, job_id);
ALTER TABLE ONLY pgqueue.rule_change
    ADD CONSTRAINT rule_change_pkey PRIMARY KEY (version);
ALTER TABLE ONLY pgqueue.rule
    ADD CONSTRAINT rule_pkey PRIMARY KEY (topic, name);
ALTER TABLE ONLY pgqueue.schedule
    ADD CONSTRAINT schedule_pkey PRIMARY KEY (name);
ALTER TABLE ONLY pgqueue.signal
    ADD CONSTRAINT signal_pkey PRIMARY KEY (key);
ALTER TABLE ONLY pgqueue.signal_wait
    ADD CONSTRAINT signal_wait_pkey PRIMARY KEY (job_id, key);
ALTER TABLE ONLY pgqueue.timing
    ADD CONSTRAINT timing_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pgqueue.total
    ADD CONSTRAINT total_pkey PRIMARY KEY (state, queue, kind);
ALTER TABLE ONLY pgqueue.unique_key
    ADD CONSTRAINT unique_key_pkey PRIMARY KEY (key);
ALTER TABLE ONLY pgqueue.worker_order
    ADD CONSTRAINT worker_order_pkey PRIMARY KEY (worker_id, wanted);
ALTER TABLE ONLY pgqueue.worker
    ADD CONSTRAINT worker_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pgqueue.workflow
    ADD CONSTRAINT workflow_pkey PRIMARY KEY (id);
CREATE INDEX action_log_time ON pgqueue.action_log USING btree (at);
CREATE INDEX edge_child ON pgqueue.edge USING btree (child_id, state) WHERE (child_id IS NOT NULL);
CREATE INDEX edge_parent ON pgqueue.edge USING btree (parent_id, state) WHERE (parent_id IS NOT NULL);
CREATE INDEX ended_worker_time ON pgqueue.ended_worker USING btree (ended_at);
CREATE INDEX history_cell ON pgqueue.history USING btree (state, queue, kind, id) WHERE (queue IS NOT NULL);
CREATE INDEX history_failed ON pgqueue.history USING btree (state, queue, kind, id) INCLUDE (error, finished_at) WHERE ((state <> 'completed'::text) AND (queue IS NOT NULL));
CREATE INDEX history_failed_tags ON pgqueue.history USING gin (((tags)::jsonb)) WHERE ((tags IS NOT NULL) AND (state <> 'completed'::text));
CREATE INDEX history_group ON pgqueue.history USING btree (grp, id) WHERE (grp <> ''::text);
CREATE INDEX history_parent ON pgqueue.history USING btree (parent_id, state, id) WHERE (parent_id IS NOT NULL);
CREATE INDEX history_sequence ON pgqueue.history USING btree (sequence, state, id) WHERE (sequence IS NOT NULL);
CREATE INDEX history_tags ON pgqueue.history USING gin (((tags)::jsonb)) WHERE (tags IS NOT NULL);
CREATE INDEX history_undoing ON pgqueue.history USING btree (sequence) WHERE (unwinding = ANY (ARRAY['undo'::text, 'undoing'::text]));
CREATE INDEX history_unwinding ON pgqueue.history USING btree (parent_id, unwinding) WHERE (unwinding IS NOT NULL);
CREATE INDEX history_workflow ON pgqueue.history USING btree (workflow_id, state, name) WHERE (workflow_id IS NOT NULL);
CREATE INDEX job_expiry ON pgqueue.job USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX job_group ON pgqueue.job USING btree (grp, id) WHERE (grp <> ''::text);
CREATE INDEX job_lane ON pgqueue.job USING btree (state, queue, kind, priority, grp, run_at, id) WHERE (state <> 'running'::text);
CREATE INDEX job_parent ON pgqueue.job USING btree (parent_id, id) WHERE (parent_id IS NOT NULL);
CREATE INDEX job_running ON pgqueue.job USING btree (id) WHERE (state = 'running'::text);
CREATE INDEX job_sequence ON pgqueue.job USING btree (sequence, ((state = 'pending'::text)), id) WHERE (sequence IS NOT NULL);
CREATE INDEX job_tags ON pgqueue.job USING gin (((tags)::jsonb)) WHERE (tags IS NOT NULL);
CREATE INDEX job_timer ON pgqueue.job USING btree (run_at) WHERE (state = ANY (ARRAY['scheduled'::text, 'retryable'::text]));
CREATE INDEX job_timer_kind ON pgqueue.job USING btree (queue, kind, run_at) WHERE (state = ANY (ARRAY['scheduled'::text, 'retryable'::text]));
CREATE INDEX job_turn ON pgqueue.job USING btree (queue, priority, grp, run_at, id) WHERE (state = 'available'::text);
CREATE INDEX job_unreadable ON pgqueue.job USING btree (unreadable_since) WHERE (unreadable_since IS NOT NULL);
CREATE INDEX job_waiting ON pgqueue.job USING btree (created_at) WHERE (wait IS NOT NULL);
CREATE INDEX job_waiting_sequence ON pgqueue.job USING btree (sequence) WHERE ((wait IS NOT NULL) AND (sequence IS NOT NULL));
CREATE INDEX job_workflow ON pgqueue.job USING btree (workflow_id, name) WHERE (workflow_id IS NOT NULL);
CREATE INDEX kind_mark_expiry ON pgqueue.kind_mark USING btree (expires_at);
CREATE INDEX note_late ON pgqueue.note USING btree (job_id, place) WHERE (place > 100);
CREATE INDEX rate_start_expiry ON pgqueue.rate_start USING btree (expires_at);
CREATE INDEX rescue_job ON pgqueue.rescue USING btree (job_id);
CREATE INDEX rescue_time ON pgqueue.rescue USING btree (at);
CREATE INDEX schedule_due ON pgqueue.schedule USING btree (next_at) WHERE ((next_at IS NOT NULL) AND (NOT paused));
CREATE INDEX signal_tags ON pgqueue.signal USING gin (((tags)::jsonb)) WHERE (tags IS NOT NULL);
CREATE INDEX signal_time ON pgqueue.signal USING btree (created_at);
CREATE INDEX signal_wait_key ON pgqueue.signal_wait USING btree (key);
CREATE INDEX signal_wait_timeout ON pgqueue.signal_wait USING btree (due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX unique_key_expiry ON pgqueue.unique_key USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE TRIGGER guard_digests BEFORE INSERT ON pgqueue.unique_key FOR EACH STATEMENT WHEN ((current_setting('transaction_isolation'::text) <> 'read committed'::text)) EXECUTE FUNCTION pgqueue.guard_digests();
CREATE TRIGGER guard_rule BEFORE INSERT OR DELETE ON pgqueue.rule FOR EACH STATEMENT EXECUTE FUNCTION pgqueue.guard_rule();
CREATE TRIGGER guard_tally AFTER INSERT ON pgqueue.tally FOR EACH ROW WHEN (((new.version IS NULL) AND ((new.kept < 0) OR (new.state = ANY (ARRAY['dead'::text, 'cancelled'::text]))))) EXECUTE FUNCTION pgqueue.guard_tally();
CREATE CONSTRAINT TRIGGER send_notice AFTER INSERT ON pgqueue.notice DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION pgqueue.send_notice();
GRANT SELECT,INSERT,DELETE ON TABLE pgqueue.notice TO PUBLIC;
