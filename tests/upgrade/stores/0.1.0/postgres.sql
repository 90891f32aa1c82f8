SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA pgqueue;
CREATE FUNCTION pgqueue.enqueue(kind text, args json DEFAULT '{}'::json, queue text DEFAULT 'default'::text, priority integer DEFAULT 0, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone, max_attempts integer DEFAULT 25, tags text[] DEFAULT NULL::text[], meta json DEFAULT NULL::json, "group" text DEFAULT NULL::text) RETURNS bigint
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
    ELSIF run_at NOT BETWEEN '0002-01-01Z' AND '9998-12-31Z' THEN
        RAISE 'run_at must be in the years 2 to 9998';
    END IF;
    due := coalesce((date_part('epoch', run_at) * 1000000)::bigint, "pgqueue".now());
    INSERT INTO "pgqueue".job (kind, args, queue, priority, run_at, max_attempts, tags, meta, grp, state)
    VALUES (
        kind, args::text, queue, priority, due, max_attempts, to_json(nullif(tags, '{}'))::text,
        meta::text, coalesce("group", ''),
        CASE WHEN due > "pgqueue".now() THEN 'scheduled' ELSE 'available' END
    )
    RETURNING id INTO new_id;
    IF due <= "pgqueue".now() THEN
        PERFORM pg_notify('"pgqueue".jobs', '');
    END IF;
    RETURN new_id;
END $_$;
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
CREATE FUNCTION pgqueue.now() RETURNS bigint
    LANGUAGE sql STABLE
    AS $$ SELECT (date_part('epoch', statement_timestamp()) * 1000000)::bigint $$;
CREATE TABLE pgqueue.activity (
    minute bigint NOT NULL,
    queue text NOT NULL,
    state text NOT NULL,
    jobs bigint NOT NULL,
    waited bigint NOT NULL
);
CREATE TABLE pgqueue.cancellation (
    job_id bigint NOT NULL
);
CREATE TABLE pgqueue.edge (
    parent_id bigint NOT NULL,
    child_id bigint NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C"
);
ALTER TABLE ONLY pgqueue.edge REPLICA IDENTITY FULL;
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
    error text
)
WITH (autovacuum_vacuum_scale_factor='0.05');
ALTER TABLE ONLY pgqueue.history ALTER COLUMN output SET COMPRESSION lz4;
CREATE TABLE pgqueue.inbox (
    id bigint NOT NULL,
    job_id bigint,
    workflow_id bigint,
    sequence text
)
WITH (autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');
ALTER TABLE pgqueue.inbox ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME pgqueue.inbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE SEQUENCE pgqueue.job_id
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE pgqueue.job (
    id bigint DEFAULT nextval('pgqueue.job_id'::regclass) NOT NULL,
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
    awaits text
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');
ALTER TABLE ONLY pgqueue.job ALTER COLUMN args SET COMPRESSION lz4;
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
    body text NOT NULL
);
CREATE TABLE pgqueue.rate_start (
    scope text NOT NULL,
    name text NOT NULL,
    grp text NOT NULL,
    slot bigint NOT NULL,
    jobs integer NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE pgqueue.rule (
    topic text NOT NULL,
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE pgqueue.schedule (
    name text NOT NULL,
    timing text NOT NULL,
    spec text NOT NULL,
    args text NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    fired_until bigint NOT NULL,
    last_run_at bigint,
    last_job_id bigint
);
CREATE TABLE pgqueue.tally (
    at bigint NOT NULL,
    state text NOT NULL,
    queue text NOT NULL,
    kind text NOT NULL,
    kept bigint NOT NULL,
    ended bigint NOT NULL,
    waited bigint NOT NULL
)
WITH (autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');
ALTER TABLE ONLY pgqueue.tally REPLICA IDENTITY FULL;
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
    expires_at bigint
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
INSERT INTO pgqueue.activity VALUES (1798912260000000, 'default', 'cancelled', 1, 0);
INSERT INTO pgqueue.activity VALUES (1798912260000000, 'default', 'completed', 1, 153);
INSERT INTO pgqueue.activity VALUES (1798912260000000, 'default', 'dead', 1, 205);
INSERT INTO pgqueue.activity VALUES (1798912260000000, 'default', 'retryable', 2, 0);
INSERT INTO pgqueue.edge VALUES (7, 8, 'pending');
INSERT INTO pgqueue.edge VALUES (5, 6, 'pending');
INSERT INTO pgqueue.edge VALUES (11, 12, 'new');
INSERT INTO pgqueue.gate VALUES ('kind', 'job', 5);
INSERT INTO pgqueue.gate VALUES ('rules', '', 4);
INSERT INTO pgqueue.history VALUES (4, 1483552278070315, 1483552278070315, 0, 0, 25, 0, false, 'cancelled', 'default', '', 'job', NULL, NULL, NULL, NULL, '{"label":"cancelled","do":null}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1483552278081004, NULL, NULL);
INSERT INTO pgqueue.history VALUES (1, 1483552278060531, 1483552278060531, 0, 1, 25, 0, false, 'completed', 'default', '', 'job', 2, 1, 1483552278214151, NULL, '{"label":"completed","do":null}', '["a"]', '{"m":1}', NULL, 'a2eac5f2bdc9b02fae0b8e45d6b4dce8', NULL, NULL, NULL, NULL, 1483552278295325, '{"\u00e9":1}', NULL);
INSERT INTO pgqueue.history VALUES (2, 1483552278062008, 1483552278113395, 0, 1, 25, 0, true, 'dead', 'default', '', 'job', 2, 2, 1483552278319369, NULL, '{"label":"dead","do":"die"}', NULL, NULL, '[[1, 1798912278333533, "no", null]]', NULL, 'halted', NULL, NULL, NULL, 1483552278333947, NULL, 'no');
INSERT INTO pgqueue.inbox OVERRIDING SYSTEM VALUE VALUES (8, 12, NULL, NULL);
INSERT INTO pgqueue.inbox OVERRIDING SYSTEM VALUE VALUES (9, 16, NULL, NULL);
INSERT INTO pgqueue.job VALUES (3, 1483552278066021, 1483552278066021, 0, 0, 25, 0, true, 'pending', 'default', '', 'job', NULL, NULL, NULL, NULL, '{"label":"halted","do":null}', NULL, NULL, NULL, NULL, 'halted', NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (6, 1483552278125853, 1483552278125853, 0, 0, 25, 0, false, 'pending', 'default', '', 'job', NULL, NULL, NULL, NULL, '{"label":"child","do":null}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (8, 1483552278133756, 1483552278133756, 0, 0, 25, 0, true, 'pending', 'default', '', 'job', NULL, NULL, NULL, NULL, '{"label":"ship"}', NULL, NULL, NULL, NULL, NULL, 1, 'ship', NULL);
INSERT INTO pgqueue.job VALUES (9, 1483552278133756, 1483552278133756, 0, 0, 25, 0, true, 'pending', 'default', '', 'job', NULL, NULL, NULL, NULL, '{"label":"on_success"}', NULL, NULL, NULL, NULL, NULL, 1, 'on_success', 'success');
INSERT INTO pgqueue.job VALUES (5, 1483552278122694, 4637152278377582, 0, 1, 25, 0, true, 'retryable', 'default', '', 'job', NULL, NULL, 1483552278357968, 1483552278122694, '{"label":"retryable","do":"fail"}', NULL, NULL, '[[1, 1798912278375798, "The handler asked for a retry", null]]', NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (7, 1483552278133756, 4637152278396035, 0, 1, 25, 0, true, 'retryable', 'default', '', 'job', NULL, NULL, 1483552278387508, 1483552278133756, '{"label":"charge","do":"fail"}', NULL, NULL, '[[1, 1798912278395866, "The handler asked for a retry", null]]', NULL, NULL, 1, 'charge', NULL);
INSERT INTO pgqueue.job VALUES (10, 1483552278503112, 1483552278503112, 0, 1, 25, 0, false, 'running', 'default', '', 'job', 3, 1, 1483552278634617, NULL, '{"label":"running","do":"crash"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (11, 1483552279631863, 1483552279631863, 3, 0, 25, 0, false, 'available', 'default', 'acme', 'job', NULL, NULL, NULL, NULL, '{"label":"available","do":null}', NULL, NULL, NULL, '305eb0dacb72a16578793cd0debd3801', NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (12, 1483552279633088, 1483552279633088, 0, 0, 25, 0, false, 'pending', 'default', '', 'job', NULL, NULL, NULL, NULL, '{"label":"unsettled","do":null}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (13, 1483552279635000, 4637152279635000, 0, 0, 25, 0, false, 'scheduled', 'default', '', 'job', NULL, NULL, NULL, NULL, '{"label":"scheduled","do":null}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (14, 1483552279635768, 1483552279635768, 0, 0, 25, 0, false, 'available', 'paused', '', 'job', NULL, NULL, NULL, NULL, '{"label":"paused","do":null}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO pgqueue.job VALUES (15, 1483552279636291, 1483552279636291, 0, 0, 25, 0, true, 'available', 'default', '', 'job', NULL, NULL, NULL, NULL, '{"label":"member"}', NULL, NULL, NULL, NULL, NULL, 2, NULL, NULL);
INSERT INTO pgqueue.job VALUES (16, 1483552279636291, 1483552279636291, 0, 0, 25, 0, true, 'pending', 'default', '', 'job', NULL, NULL, NULL, NULL, '{"label":"on_finish"}', NULL, NULL, NULL, NULL, NULL, 2, 'on_finish', 'finish');
INSERT INTO pgqueue.leader VALUES (1, 1, 1, 1798912308000511);
INSERT INTO pgqueue.migration VALUES (1);
INSERT INTO pgqueue.note VALUES (1, 'step', 'first', '"saved before"');
INSERT INTO pgqueue.note VALUES (1, 'progress', '', '[1, 2, "half way"]');
INSERT INTO pgqueue.note VALUES (2, 'step', 'first', '"saved before"');
INSERT INTO pgqueue.note VALUES (2, 'progress', '', '[1, 2, "half way"]');
INSERT INTO pgqueue.note VALUES (5, 'step', 'first', '"saved before"');
INSERT INTO pgqueue.note VALUES (5, 'progress', '', '[1, 2, "half way"]');
INSERT INTO pgqueue.note VALUES (7, 'step', 'first', '"saved before"');
INSERT INTO pgqueue.note VALUES (7, 'progress', '', '[1, 2, "half way"]');
INSERT INTO pgqueue.note VALUES (10, 'step', 'first', '"saved before"');
INSERT INTO pgqueue.rate_start VALUES ('kind', 'job', '', 1753325807235, 1, 1483552279248264);
INSERT INTO pgqueue.rate_start VALUES ('kind', 'job', '', 1753325807330, 1, 1483552279345684);
INSERT INTO pgqueue.rate_start VALUES ('kind', 'job', '', 1753325807369, 1, 1483552279385796);
INSERT INTO pgqueue.rate_start VALUES ('kind', 'job', '', 1753325807399, 1, 1483552279416509);
INSERT INTO pgqueue.rate_start VALUES ('kind', 'job', '', 1753325807643, 1, 1483552279667532);
INSERT INTO pgqueue.rule VALUES ('completed', '', 'inf');
INSERT INTO pgqueue.rule VALUES ('cancelled', '', '3153600000.0');
INSERT INTO pgqueue.rule VALUES ('completed', 'forgetful', '0.0');
INSERT INTO pgqueue.rule VALUES ('kind', 'job', '{"concurrency": 1, "rate": 1000, "per": 1.0, "per_group": true}');
INSERT INTO pgqueue.rule VALUES ('pause', 'paused', '');
INSERT INTO pgqueue.schedule VALUES ('yearly', '["0 9 1 1 *", "Asia/Tokyo"]', '{"kind": "job", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": "[\"yearly\"]", "meta": null, "sequence": null, "name": null, "awaits": null, "unique": null, "after": []}', '{}', false, 1483552277922353, NULL, NULL);
INSERT INTO pgqueue.schedule VALUES ('hourly', '3600000000', '{"kind": "job", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": null, "meta": null, "sequence": null, "name": null, "awaits": null, "unique": {"key": null, "fields": null, "per_queue": false, "period": null, "until": "finished", "replace": false}, "after": []}', '{}', true, 1483552277917896, NULL, NULL);
INSERT INTO pgqueue.total VALUES ('cancelled', 'default', 'job', 1);
INSERT INTO pgqueue.total VALUES ('completed', 'default', 'job', 1);
INSERT INTO pgqueue.total VALUES ('dead', 'default', 'job', 1);
INSERT INTO pgqueue.unique_key VALUES ('a2eac5f2bdc9b02fae0b8e45d6b4dce8', 1, 'finished', 4637152278053750);
INSERT INTO pgqueue.unique_key VALUES ('305eb0dacb72a16578793cd0debd3801', 11, 'finished', NULL);
INSERT INTO pgqueue.worker OVERRIDING SYSTEM VALUE VALUES (3, 'crashed', 'running', false, 1798912278572657, 1798912278572657, 1798912279572657, NULL, '[]', NULL, '{"threads": 10, "kinds": ["job"], "schedules": [], "limits": {}, "host": "host", "pid": 19365, "queues": null}');
INSERT INTO pgqueue.workflow OVERRIDING SYSTEM VALUE VALUES (1, 'order', 1483552278131289);
INSERT INTO pgqueue.workflow OVERRIDING SYSTEM VALUE VALUES (2, 'batch', 1483552279636158);
SELECT pg_catalog.setval('pgqueue.inbox_id_seq', 9, true);
SELECT pg_catalog.setval('pgqueue.job_id', 16, true);
SELECT pg_catalog.setval('pgqueue.worker_id_seq', 3, true);
SELECT pg_catalog.setval('pgqueue.workflow_id_seq', 2, true);
ALTER TABLE ONLY pgqueue.activity
    ADD CONSTRAINT activity_pkey PRIMARY KEY (minute, queue, state);
ALTER TABLE ONLY pgqueue.cancellation
    ADD CONSTRAINT cancellation_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY pgqueue.gate
    ADD CONSTRAINT gate_pkey PRIMARY KEY (scope, name);
ALTER TABLE ONLY pgqueue.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pgqueue.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pgqueue.job
    ADD CONSTRAINT job_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pgqueue.leader
    ADD CONSTRAINT leader_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pgqueue.migration
    ADD CONSTRAINT migration_pkey PRIMARY KEY (version);
ALTER TABLE ONLY pgqueue.note
    ADD CONSTRAINT note_pkey PRIMARY KEY (job_id, topic, name);
ALTER TABLE ONLY pgqueue.rate_start
    ADD CONSTRAINT rate_start_pkey PRIMARY KEY (slot, scope, name, grp);
ALTER TABLE ONLY pgqueue.rule
    ADD CONSTRAINT rule_pkey PRIMARY KEY (topic, name);
ALTER TABLE ONLY pgqueue.schedule
    ADD CONSTRAINT schedule_pkey PRIMARY KEY (name);
ALTER TABLE ONLY pgqueue.total
    ADD CONSTRAINT total_pkey PRIMARY KEY (state, queue, kind);
ALTER TABLE ONLY pgqueue.unique_key
    ADD CONSTRAINT unique_key_pkey PRIMARY KEY (key);
ALTER TABLE ONLY pgqueue.worker
    ADD CONSTRAINT worker_pkey PRIMARY KEY (id);
ALTER TABLE ONLY pgqueue.workflow
    ADD CONSTRAINT workflow_pkey PRIMARY KEY (id);
CREATE INDEX edge_child ON pgqueue.edge USING btree (child_id, state) WHERE (child_id IS NOT NULL);
CREATE INDEX edge_parent ON pgqueue.edge USING btree (parent_id, state) WHERE (parent_id IS NOT NULL);
CREATE INDEX history_cell ON pgqueue.history USING btree (state, queue, kind, id) WHERE (queue IS NOT NULL);
CREATE INDEX history_failed ON pgqueue.history USING btree (state, queue, kind, id) INCLUDE (error, finished_at) WHERE ((state <> 'completed'::text) AND (queue IS NOT NULL));
CREATE INDEX history_failed_tags ON pgqueue.history USING gin (((tags)::jsonb)) WHERE ((tags IS NOT NULL) AND (state <> 'completed'::text));
CREATE INDEX history_group ON pgqueue.history USING btree (grp, id) WHERE (grp <> ''::text);
CREATE INDEX history_sequence ON pgqueue.history USING btree (sequence, state, id) WHERE (sequence IS NOT NULL);
CREATE INDEX history_tags ON pgqueue.history USING gin (((tags)::jsonb)) WHERE (tags IS NOT NULL);
CREATE INDEX history_workflow ON pgqueue.history USING btree (workflow_id, state, name) WHERE (workflow_id IS NOT NULL);
CREATE INDEX job_group ON pgqueue.job USING btree (grp, id) WHERE (grp <> ''::text);
CREATE INDEX job_lane ON pgqueue.job USING btree (state, queue, priority, grp, kind, run_at, id) WHERE (state <> 'running'::text);
CREATE INDEX job_running ON pgqueue.job USING btree (id) WHERE (state = 'running'::text);
CREATE INDEX job_sequence ON pgqueue.job USING btree (sequence, ((state = 'pending'::text)), id) WHERE (sequence IS NOT NULL);
CREATE INDEX job_tags ON pgqueue.job USING gin (((tags)::jsonb)) WHERE (tags IS NOT NULL);
CREATE INDEX job_timer ON pgqueue.job USING btree (run_at) WHERE (state = ANY (ARRAY['scheduled'::text, 'retryable'::text]));
CREATE INDEX job_workflow ON pgqueue.job USING btree (workflow_id, name) WHERE (workflow_id IS NOT NULL);
CREATE INDEX rate_start_expiry ON pgqueue.rate_start USING btree (expires_at);
CREATE INDEX unique_key_expiry ON pgqueue.unique_key USING btree (expires_at) WHERE (expires_at IS NOT NULL);
