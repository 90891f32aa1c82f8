-- Times are microseconds since the epoch, by the database's clock. JSON is kept as text, since
-- jsonb reorders keys, rewrites numbers and refuses \u0000. Names compare bytewise, which is fastest.

-- In a narrower encoding, one character in an error message could keep a result from being stored.
DO $$ BEGIN
    IF current_setting('server_encoding') NOT IN ('UTF8', 'SQL_ASCII') THEN
        RAISE 'pgqueue needs a database whose encoding is UTF8';
    END IF;
END $$;

-- CREATE SCHEMA IF NOT EXISTS would need the right to create one even when it is there.
DO $$ BEGIN
    IF to_regnamespace(split_part('pgqueue.job', '.', 1)) IS NULL THEN
        EXECUTE 'CREATE SCHEMA ' || split_part('pgqueue.job', '.', 1);
    END IF;
END $$;

CREATE TABLE pgqueue.migration (version integer PRIMARY KEY);

-- Not now(), which stands still for a whole transaction.
CREATE FUNCTION pgqueue.now() RETURNS bigint LANGUAGE sql STABLE
AS $$ SELECT (date_part('epoch', statement_timestamp()) * 1000000)::bigint $$;

CREATE SEQUENCE pgqueue.job_id;

-- Jobs that are not final. Every row dies soon, so vacuum comes by count and does not pause.
-- It does not truncate, which would take a lock that stalls claims.
CREATE TABLE pgqueue.job (
    id bigint PRIMARY KEY DEFAULT nextval('pgqueue.job_id'),
    created_at bigint NOT NULL DEFAULT pgqueue.now(),
    run_at bigint NOT NULL,
    priority integer NOT NULL,
    attempt integer NOT NULL DEFAULT 0,
    max_attempts integer NOT NULL,
    crashes integer NOT NULL DEFAULT 0,
    watched boolean NOT NULL DEFAULT false,  -- other jobs may wait on this one
    state text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    grp text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    worker_id bigint,  -- with claim, the token of a running job
    claim bigint,
    started_at bigint,
    first_due_at bigint,  -- null while it is run_at
    args text NOT NULL,
    tags text,
    meta text,
    errors text,
    unique_key text COLLATE "C",
    sequence text COLLATE "C",
    workflow_id bigint,
    name text COLLATE "C",
    awaits text
) WITH (
    autovacuum_vacuum_scale_factor = 0.02,
    autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_cost_delay = 0,
    vacuum_truncate = false
);

CREATE INDEX job_lane ON pgqueue.job (state, queue, priority, grp, kind, run_at, id)
WHERE state <> 'running';

CREATE INDEX job_running ON pgqueue.job (id) WHERE state = 'running';

-- A plain job that is due is in none of the following.
CREATE INDEX job_timer ON pgqueue.job (run_at) WHERE state IN ('scheduled', 'retryable');

CREATE INDEX job_group ON pgqueue.job (grp, id) WHERE grp <> '';

CREATE INDEX job_tags ON pgqueue.job USING gin ((tags::jsonb)) WHERE tags IS NOT NULL;

CREATE INDEX job_sequence ON pgqueue.job (sequence, (state = 'pending'), id)
WHERE sequence IS NOT NULL;

CREATE INDEX job_workflow ON pgqueue.job (workflow_id, name) WHERE workflow_id IS NOT NULL;

-- Final jobs.
CREATE TABLE pgqueue.history (
    LIKE pgqueue.job,
    finished_at bigint NOT NULL,
    output text,
    error text,  -- the headline of the error that ended it
    PRIMARY KEY (id)
) WITH (autovacuum_vacuum_scale_factor = 0.05);

-- The default compression would be two thirds of the cost of storing large args. A server can be
-- built without lz4.
DO $$ BEGIN
    IF (SELECT 'lz4' = ANY(enumvals) FROM pg_settings WHERE name = 'default_toast_compression') THEN
        EXECUTE 'ALTER TABLE pgqueue.job ALTER args SET COMPRESSION lz4';
        EXECUTE 'ALTER TABLE pgqueue.history ALTER output SET COMPRESSION lz4';
    END IF;
END $$;

-- A predicate that is always true, as here and on the edges, offers an index only to statements that
-- name that column. Otherwise a table that is believed empty may be searched by id through it.
CREATE INDEX history_cell ON pgqueue.history (state, queue, kind, id) WHERE queue IS NOT NULL;

CREATE INDEX history_group ON pgqueue.history (grp, id) WHERE grp <> '';

CREATE INDEX history_tags ON pgqueue.history USING gin ((tags::jsonb)) WHERE tags IS NOT NULL;

-- Failures are few and far between, so reading them from the table would take a page for each.
CREATE INDEX history_failed ON pgqueue.history (state, queue, kind, id) INCLUDE (error, finished_at)
WHERE state <> 'completed' AND queue IS NOT NULL;

CREATE INDEX history_failed_tags ON pgqueue.history USING gin ((tags::jsonb))
WHERE tags IS NOT NULL AND state <> 'completed';

CREATE INDEX history_sequence ON pgqueue.history (sequence, state, id) WHERE sequence IS NOT NULL;

CREATE INDEX history_workflow ON pgqueue.history (workflow_id, state, name)
WHERE workflow_id IS NOT NULL;

-- Progress, logs and steps: apart from the job, so that nothing but its result writes its row.
CREATE TABLE pgqueue.note (
    job_id bigint,
    topic text COLLATE "C",
    name text COLLATE "C",
    body text NOT NULL,
    PRIMARY KEY (job_id, topic, name)
);

CREATE TABLE pgqueue.cancellation (job_id bigint PRIMARY KEY);

-- The last job to take each key. Whether it still holds it is worked out at the next enqueue,
-- so finishing or retrying a job never touches this table.
CREATE TABLE pgqueue.unique_key (
    key text COLLATE "C" PRIMARY KEY,
    job_id bigint NOT NULL,
    until text NOT NULL,
    expires_at bigint
);

CREATE INDEX unique_key_expiry ON pgqueue.unique_key (expires_at) WHERE expires_at IS NOT NULL;

-- States sort from worst to best, so a child's first edge tells its fate:
-- broken, missing, new (nobody has looked at the parent yet), pending, satisfied.
CREATE TABLE pgqueue.edge (
    parent_id bigint NOT NULL,
    child_id bigint NOT NULL,
    state text COLLATE "C" NOT NULL
);

CREATE INDEX edge_parent ON pgqueue.edge (parent_id, state) WHERE parent_id IS NOT NULL;

CREATE INDEX edge_child ON pgqueue.edge (child_id, state) WHERE child_id IS NOT NULL;

-- Jobs, workflows and sequences to look at again.
CREATE TABLE pgqueue.inbox (
    id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    job_id bigint,
    workflow_id bigint,
    sequence text
) WITH (autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);

CREATE TABLE pgqueue.workflow (
    id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    name text NOT NULL,
    created_at bigint NOT NULL
);

CREATE TABLE pgqueue.worker (
    id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    name text NOT NULL,
    state text NOT NULL DEFAULT 'running',
    lost boolean NOT NULL DEFAULT false,
    started_at bigint NOT NULL,
    heartbeat_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    overdue_since bigint,  -- when another worker first found its lease expired
    stuck text NOT NULL DEFAULT '[]',
    trying bigint,
    info text NOT NULL
);

CREATE TABLE pgqueue.leader (
    id integer PRIMARY KEY,
    worker_id bigint NOT NULL,
    term bigint NOT NULL,
    expires_at bigint NOT NULL
);

INSERT INTO pgqueue.leader VALUES (1, 0, 0, 0);

-- Pauses, limits and retention.
CREATE TABLE pgqueue.rule (topic text, name text, value text NOT NULL, PRIMARY KEY (topic, name));

-- The version of the rules, and how many jobs each limit has ever let through.
CREATE TABLE pgqueue.gate (scope text, name text, counter bigint NOT NULL, PRIMARY KEY (scope, name));

INSERT INTO pgqueue.gate VALUES ('rules', '', 0);

-- Recent starts under a rate limit.
CREATE TABLE pgqueue.rate_start (
    scope text NOT NULL,
    name text NOT NULL,
    grp text NOT NULL,
    slot bigint NOT NULL,
    jobs integer NOT NULL,
    expires_at bigint NOT NULL,
    PRIMARY KEY (slot, scope, name, grp)
);

CREATE INDEX rate_start_expiry ON pgqueue.rate_start (expires_at);

CREATE TABLE pgqueue.schedule (
    name text PRIMARY KEY,
    timing text NOT NULL,
    spec text NOT NULL,
    args text NOT NULL,
    paused boolean NOT NULL DEFAULT false,
    fired_until bigint NOT NULL,
    last_run_at bigint,
    last_job_id bigint
);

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

CREATE TABLE pgqueue.total (
    state text,
    queue text,
    kind text,
    kept bigint NOT NULL,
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

-- A table without a key refuses changes once a publication includes it.
ALTER TABLE pgqueue.edge REPLICA IDENTITY FULL;

ALTER TABLE pgqueue.tally REPLICA IDENTITY FULL;

-- For the Python client, which has checked everything. The last argument is the job's lane, if it
-- is to be announced.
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
    "group" text DEFAULT NULL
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
    ELSIF run_at NOT BETWEEN '0002-01-01Z' AND '9998-12-31Z' THEN
        RAISE 'run_at must be in the years 2 to 9998';
    END IF;
    due := coalesce((date_part('epoch', run_at) * 1000000)::bigint, pgqueue.now());
    INSERT INTO pgqueue.job (kind, args, queue, priority, run_at, max_attempts, tags, meta, grp, state)
    VALUES (
        kind, args::text, queue, priority, due, max_attempts, to_json(nullif(tags, '{}'))::text,
        meta::text, coalesce("group", ''),
        CASE WHEN due > pgqueue.now() THEN 'scheduled' ELSE 'available' END
    )
    RETURNING id INTO new_id;
    -- Equal notices in one transaction merge, so a trigger that fires for many rows sends one.
    IF due <= pgqueue.now() THEN
        PERFORM pg_notify('pgqueue.jobs', '');
    END IF;
    RETURN new_id;
END $$;
