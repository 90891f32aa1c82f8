-- oldest release: 0.3.0
-- PostgreSQL's migration says what each of these changes is for.

-- == Which releases may run ==

ALTER TABLE pgqueue.migration ADD oldest_release INTEGER;

-- Outside a trigger, a constraint is the only way to fail with a message.
CREATE TABLE pgqueue.lease (
    id INTEGER CONSTRAINT "stop the workers of the earlier release, and migrate again" CHECK (id IS NULL)
);

INSERT INTO pgqueue.lease SELECT id FROM pgqueue.worker WHERE NOT lost AND expires_at >= pgqueue.now();

DROP TABLE pgqueue.lease;

UPDATE pgqueue.worker SET lost = 1;

ALTER TABLE pgqueue.worker ADD release INTEGER
CONSTRAINT "stop workers older than pgqueue 0.3.0, and upgrade them" CHECK (release IS NOT NULL OR lost);

DROP TRIGGER pgqueue.guard_rule_insert;

DROP TRIGGER pgqueue.guard_rule_delete;

DROP VIEW pgqueue.inbox;

DELETE FROM pgqueue.rule WHERE topic IN ('version', 'completed', 'cancelled');

DELETE FROM pgqueue.rule_change WHERE topic = 'version';

UPDATE pgqueue.leader SET id = 1, expires_at = 0;

-- Two tables are copied, since SQLite cannot rename or drop a column while any view or trigger of
-- the application's is broken.
CREATE TABLE pgqueue.copy AS SELECT * FROM pgqueue.settler_inbox;

DROP TABLE pgqueue.settler_inbox;

CREATE TABLE pgqueue.settler_inbox (
    place INTEGER PRIMARY KEY,
    job_id INTEGER,
    workflow_id INTEGER,
    sequence TEXT,
    durable_id INTEGER,
    signal TEXT
);

INSERT INTO pgqueue.settler_inbox SELECT * FROM pgqueue.copy;

DROP TABLE pgqueue.copy;

CREATE TABLE pgqueue.copy AS SELECT at, state, queue, kind, kept, ended, waited FROM pgqueue.tally;

DROP TABLE pgqueue.tally;

CREATE TABLE pgqueue.tally (
    at INTEGER NOT NULL,
    state TEXT NOT NULL,
    queue TEXT NOT NULL,
    kind TEXT NOT NULL,
    kept INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    waited INTEGER NOT NULL
);

INSERT INTO pgqueue.tally SELECT * FROM pgqueue.copy;

DROP TABLE pgqueue.copy;

-- == A schema that needs no trust ==

-- The table of live jobs is made anew without its two JSON checks. With trusted_schema off, SQLite
-- 3.40 refuses to read any table of a file whose schema calls a JSON function.
CREATE TABLE pgqueue.copy AS SELECT * FROM pgqueue.job;

UPDATE sqlite_sequence SET name = 'pgqueue.copy' WHERE name = 'pgqueue.job';

DROP TABLE pgqueue.job;

CREATE TABLE pgqueue.job (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    created_at INTEGER NOT NULL DEFAULT (pgqueue.now()),
    run_at INTEGER NOT NULL DEFAULT (pgqueue.now()),
    priority INTEGER NOT NULL DEFAULT 0,
    attempt INTEGER NOT NULL DEFAULT 0,
    max_attempts INTEGER NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0,
    watched INTEGER NOT NULL DEFAULT 0,
    state TEXT NOT NULL DEFAULT 'available',
    queue TEXT NOT NULL DEFAULT 'default',
    grp TEXT NOT NULL DEFAULT '',
    kind TEXT NOT NULL,
    worker_id INTEGER,
    claim INTEGER,
    started_at INTEGER,
    first_due_at INTEGER,
    args TEXT NOT NULL DEFAULT '{}',
    tags TEXT,
    meta TEXT,
    errors TEXT,
    unique_key TEXT,
    sequence TEXT,
    workflow_id INTEGER,
    name TEXT,
    awaits TEXT,
    expires_at INTEGER,
    parent_id INTEGER,
    snoozes INTEGER,
    expires_after INTEGER,
    unreadable_since INTEGER,
    missing_key TEXT,
    wait TEXT,
    CONSTRAINT "run_at and priority are integers" CHECK (
        typeof(run_at) = 'integer' AND typeof(priority) = 'integer'
    ),
    CONSTRAINT "kind, queue and args are text" CHECK (
        typeof(kind) = 'text' AND typeof(queue) = 'text' AND typeof(args) = 'text'
    ),
    CONSTRAINT "max_attempts is an integer" CHECK (typeof(max_attempts) = 'integer')
);

UPDATE sqlite_sequence SET name = 'pgqueue.job' WHERE name = 'pgqueue.copy';

INSERT INTO pgqueue.job SELECT * FROM pgqueue.copy;

DROP TABLE pgqueue.copy;

CREATE INDEX pgqueue.job_lane ON pgqueue.job (state, queue, kind, priority, grp, run_at);

CREATE INDEX pgqueue.job_timer ON pgqueue.job (run_at) WHERE state IN ('scheduled', 'retryable');

CREATE INDEX pgqueue.job_group ON pgqueue.job (grp) WHERE grp <> '';

CREATE INDEX pgqueue.job_tags ON pgqueue.job (id, tags) WHERE tags IS NOT NULL;

CREATE INDEX pgqueue.job_sequence ON pgqueue.job (sequence, (state = 'pending'))
WHERE sequence IS NOT NULL;

CREATE INDEX pgqueue.job_workflow ON pgqueue.job (workflow_id, name) WHERE workflow_id IS NOT NULL;

CREATE INDEX pgqueue.job_expiry ON pgqueue.job (expires_at) WHERE expires_at IS NOT NULL;

CREATE INDEX pgqueue.job_unreadable ON pgqueue.job (unreadable_since) WHERE unreadable_since IS NOT NULL;

CREATE INDEX pgqueue.job_timer_kind ON pgqueue.job (queue, kind, run_at)
WHERE state IN ('scheduled', 'retryable');

CREATE INDEX pgqueue.job_turn ON pgqueue.job (queue, priority, grp, run_at) WHERE state = 'available';

CREATE INDEX pgqueue.job_waiting_sequence ON pgqueue.job (sequence) WHERE wait IS NOT NULL AND sequence IS NOT NULL;

CREATE INDEX pgqueue.job_parent ON pgqueue.job (parent_id) WHERE parent_id IS NOT NULL;

-- json_tree is a table, which SQLite trusts. Only other programs insert jobs without an id.
CREATE TRIGGER pgqueue.check_json BEFORE INSERT ON pgqueue.job WHEN NEW.id < 0 BEGIN
    SELECT RAISE(ABORT, 'tags is a JSON array') FROM json_tree(NEW.tags) WHERE parent IS NULL AND type <> 'array';
    SELECT RAISE(ABORT, 'meta is a JSON object') FROM json_tree(NEW.meta) WHERE parent IS NULL AND type <> 'object';
END;

-- If `keys require` had made these two, they went with the old table. It replaces or drops them.
CREATE TRIGGER pgqueue.encrypted_jobs BEFORE INSERT ON pgqueue.job
WHEN EXISTS (SELECT 1 FROM pgqueue.encryption WHERE name = 'required')
AND substr(NEW.args, 1, 5) <> 'enc1:' AND NEW.first_due_at IS NULL
BEGIN SELECT RAISE(ABORT, 'this database requires encryption: give Client(keys=), or set PGQUEUE_KEYS'); END;

CREATE TRIGGER pgqueue.encrypted_args BEFORE UPDATE OF args ON pgqueue.job
WHEN EXISTS (SELECT 1 FROM pgqueue.encryption WHERE name = 'required')
AND substr(NEW.args, 1, 5) <> 'enc1:' AND NEW.args <> OLD.args
BEGIN SELECT RAISE(ABORT, 'this database requires encryption: give Client(keys=), or set PGQUEUE_KEYS'); END;

-- == Ids that are never reused ==

CREATE TABLE pgqueue.highest_id (name TEXT PRIMARY KEY, id INTEGER NOT NULL);

-- The next id of each table whose ids outlive its rows. If its counter has been reset, that is well
-- past the ids in use.
CREATE VIEW pgqueue.next_id AS
SELECT name, 1 + CASE WHEN given < used THEN used + 10000000 ELSE given END AS id FROM (
    SELECT name, coalesce((SELECT max(seq) FROM sqlite_sequence WHERE name = 'pgqueue.' || stored.name), 0) AS given,
        max(id, coalesce((SELECT id FROM pgqueue.highest_id WHERE name = stored.name), 0)) AS used
    FROM (
        SELECT 'job' AS name, max(
            coalesce((SELECT max(id) FROM pgqueue.job), 0), coalesce((SELECT max(id) FROM pgqueue.history), 0),
            coalesce((SELECT max(job_id) FROM pgqueue.note), 0)
        ) AS id
        UNION ALL
        SELECT 'worker', max(
            coalesce((SELECT max(id) FROM pgqueue.worker), 0), coalesce((SELECT max(id) FROM pgqueue.ended_worker), 0)
        )
        UNION ALL
        SELECT 'workflow', coalesce((SELECT max(id) FROM pgqueue.workflow), 0)
    ) AS stored
);

-- Another program leaves the id to SQLite, which shows here as -1.
CREATE TRIGGER pgqueue.guard_ids BEFORE INSERT ON pgqueue.job WHEN NEW.id < 0 BEGIN
    SELECT RAISE(ABORT, 'the counter of job ids has been reset: enqueue one job with pgqueue itself, which repairs it')
    WHERE max(
        coalesce((SELECT max(id) FROM pgqueue.history), 0),
        coalesce((SELECT id FROM pgqueue.highest_id WHERE name = 'job'), 0)
    ) > coalesce((SELECT max(seq) FROM sqlite_sequence WHERE name = 'pgqueue.job'), 0);
END;

-- == Pruning ==

ALTER TABLE pgqueue.total ADD spared INTEGER;

ALTER TABLE pgqueue.total ADD spared_to INTEGER;

ALTER TABLE pgqueue.total ADD spared_at INTEGER;

-- == Attempts ==

ALTER TABLE pgqueue.job ADD max_attempts_unset INTEGER;

ALTER TABLE pgqueue.job ADD at_most_once INTEGER;

ALTER TABLE pgqueue.history ADD max_attempts_unset INTEGER;

-- Another program has left max_attempts out.
CREATE TRIGGER pgqueue.default_attempts AFTER INSERT ON pgqueue.job WHEN NEW.max_attempts = 0 BEGIN
    UPDATE pgqueue.job SET max_attempts = 25, max_attempts_unset = true WHERE id = NEW.id;
END;

ALTER TABLE pgqueue.job ADD prior_attempts INTEGER;

ALTER TABLE pgqueue.history ADD prior_attempts INTEGER;

-- == Failure hooks ==

CREATE TABLE pgqueue.hooked_kind (kind TEXT PRIMARY KEY, hooked INTEGER NOT NULL);

CREATE TABLE pgqueue.failure (
    hook_id INTEGER PRIMARY KEY,
    job_id INTEGER NOT NULL,
    cancelled INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    max_attempts INTEGER NOT NULL,
    crashes INTEGER NOT NULL,
    snoozes INTEGER,
    worker_id INTEGER,
    run_at INTEGER NOT NULL,
    started_at INTEGER,
    expires_at INTEGER,
    finished_at INTEGER NOT NULL
);

CREATE INDEX pgqueue.failure_job ON pgqueue.failure (job_id);

-- == Messages and published values ==

CREATE TABLE pgqueue.message (
    place INTEGER PRIMARY KEY AUTOINCREMENT,
    created_at INTEGER NOT NULL DEFAULT (pgqueue.now()),
    taken_at INTEGER,
    key TEXT NOT NULL,
    id TEXT,
    payload TEXT DEFAULT 'null',
    tags TEXT,
    CONSTRAINT "key and payload are text" CHECK (
        typeof(key) = 'text' AND (typeof(payload) = 'text' OR taken_at IS NOT NULL)
    )
);

CREATE INDEX pgqueue.message_mailbox ON pgqueue.message (key, place) WHERE taken_at IS NULL;

CREATE UNIQUE INDEX pgqueue.message_id ON pgqueue.message (key, id) WHERE id IS NOT NULL;

CREATE INDEX pgqueue.message_taken ON pgqueue.message (taken_at) WHERE taken_at IS NOT NULL;

-- So that another program sends with one INSERT.
CREATE TRIGGER pgqueue.message_post AFTER INSERT ON pgqueue.message BEGIN
    INSERT INTO pgqueue.settler_inbox (signal) VALUES (char(127) || NEW.key);
END;

-- `keys require` replaces or drops it.
CREATE TRIGGER pgqueue.encrypted_message_payload_insert BEFORE INSERT ON pgqueue.message
WHEN substr(NEW.payload, 1, 5) <> 'enc1:' AND EXISTS (SELECT 1 FROM pgqueue.encryption WHERE name = 'required')
BEGIN SELECT RAISE(ABORT, 'this database requires encryption: give Client(keys=), or set PGQUEUE_KEYS'); END;

ALTER TABLE pgqueue.note ADD version INTEGER;

-- == Waits and children ==

-- A dead child no longer halts its sequence, so the settler looks at each sequence again.
INSERT INTO pgqueue.settler_inbox (sequence)
SELECT DISTINCT sequence FROM pgqueue.job WHERE sequence IS NOT NULL AND state = 'pending';

-- == Schedules ==

ALTER TABLE pgqueue.schedule ADD start_at INTEGER;

ALTER TABLE pgqueue.schedule ADD end_at INTEGER;

ALTER TABLE pgqueue.schedule ADD last_skipped_at INTEGER;

ALTER TABLE pgqueue.schedule ADD declared_next_at INTEGER NOT NULL DEFAULT 0;

CREATE INDEX pgqueue.schedule_declared_due ON pgqueue.schedule (declared_next_at) WHERE next_at IS NULL AND NOT paused;

-- == Claims and notices ==

ALTER TABLE pgqueue.worker ADD listening INTEGER;

ALTER TABLE pgqueue.rule_change ADD queue TEXT;

ALTER TABLE pgqueue.rule_change ADD grp TEXT;

CREATE TABLE pgqueue.turn (
    queue TEXT,
    priority INTEGER,
    grp TEXT NOT NULL,
    served_at INTEGER NOT NULL,
    PRIMARY KEY (queue, priority)
);

CREATE TABLE pgqueue.limit_waiter (
    scope TEXT,
    jobs TEXT,
    priority INTEGER,
    worker_id INTEGER NOT NULL,
    since INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (scope, jobs)
);

-- == Monitoring ==

ALTER TABLE pgqueue.kind_total ADD slowdown TEXT;

ALTER TABLE pgqueue.kind_total ADD checked_at INTEGER NOT NULL DEFAULT 0;

CREATE VIEW pgqueue.jobs AS
SELECT
    id, state, kind, queue, nullif(grp, '') AS group_name, priority, attempt, max_attempts, crashes,
    sequence, workflow_id, parent_id, name, worker_id,
    strftime('%Y-%m-%d %H:%M:%f', created_at / 1e6, 'unixepoch') AS created_at,
    strftime('%Y-%m-%d %H:%M:%f', scheduled_at / 1e6, 'unixepoch') AS scheduled_at,
    strftime('%Y-%m-%d %H:%M:%f', run_at / 1e6, 'unixepoch') AS run_at,
    strftime('%Y-%m-%d %H:%M:%f', started_at / 1e6, 'unixepoch') AS started_at,
    strftime('%Y-%m-%d %H:%M:%f', finished_at / 1e6, 'unixepoch') AS finished_at,
    strftime('%Y-%m-%d %H:%M:%f', expires_at / 1e6, 'unixepoch') AS expires_at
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
