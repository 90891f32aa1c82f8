-- The tables as they are today. This file is for reading: the migrations make the tables, and a test
-- checks that they add up to it. PostgreSQL's schema.sql says what each table and column is for.
--
-- Columns are only TEXT and INTEGER, since Django converts other declared types. AUTOINCREMENT keeps
-- ids from repeating. The defaults and checks serve programs in other languages.

CREATE TABLE pgqueue.migration (version INTEGER PRIMARY KEY, oldest_release INTEGER);

-- JOBS

CREATE TABLE pgqueue.job (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    state TEXT NOT NULL DEFAULT 'available',
    kind TEXT NOT NULL,
    queue TEXT NOT NULL DEFAULT 'default',
    grp TEXT NOT NULL DEFAULT '',
    priority INTEGER NOT NULL DEFAULT 0,
    args TEXT NOT NULL DEFAULT '{}',
    tags TEXT,
    meta TEXT,
    unique_key TEXT,
    sequence TEXT,
    created_at INTEGER NOT NULL DEFAULT (pgqueue.now()),
    run_at INTEGER NOT NULL DEFAULT (pgqueue.now()),
    first_due_at INTEGER,
    started_at INTEGER,
    expires_at INTEGER,
    expires_after INTEGER,
    attempt INTEGER NOT NULL DEFAULT 0,
    max_attempts INTEGER NOT NULL DEFAULT 0,
    max_attempts_unset INTEGER,
    at_most_once INTEGER,
    prior_attempts INTEGER,
    crashes INTEGER NOT NULL DEFAULT 0,
    snoozes INTEGER,
    errors TEXT,
    worker_id INTEGER,
    claim INTEGER,
    unreadable_since INTEGER,
    missing_key TEXT,
    watched INTEGER NOT NULL DEFAULT 0,
    workflow_id INTEGER,
    parent_id INTEGER,
    name TEXT,
    awaits TEXT,
    wait TEXT,
    CONSTRAINT "run_at and priority are integers" CHECK ( typeof(run_at) = 'integer' AND typeof(priority) = 'integer' ),
    CONSTRAINT "kind, queue and args are text" CHECK ( typeof(kind) = 'text' AND typeof(queue) = 'text' AND typeof(args) = 'text' ),
    CONSTRAINT "max_attempts is an integer" CHECK (typeof(max_attempts) = 'integer')
);

-- The schema calls no JSON function, which SQLite 3.40 refuses when trusted_schema is off.
CREATE TRIGGER pgqueue.check_json BEFORE INSERT ON pgqueue.job WHEN NEW.id < 0 BEGIN
    SELECT RAISE(ABORT, 'tags is a JSON array') FROM json_tree(NEW.tags) WHERE parent IS NULL AND type <> 'array';
    SELECT RAISE(ABORT, 'meta is a JSON object') FROM json_tree(NEW.meta) WHERE parent IS NULL AND type <> 'object';
END;

-- Another program has left max_attempts out.
CREATE TRIGGER pgqueue.default_attempts AFTER INSERT ON pgqueue.job WHEN NEW.max_attempts = 0 BEGIN
    UPDATE pgqueue.job SET max_attempts = 25, max_attempts_unset = true WHERE id = NEW.id;
END;

-- `keys require` replaces these two, and adds their like to the other tables.
CREATE TRIGGER pgqueue.encrypted_jobs BEFORE INSERT ON pgqueue.job
WHEN EXISTS (SELECT 1 FROM pgqueue.encryption WHERE name = 'required')
AND substr(NEW.args, 1, 5) <> 'enc1:' AND NEW.first_due_at IS NULL
BEGIN SELECT RAISE(ABORT, 'this database requires encryption: give Client(keys=), or set PGQUEUE_KEYS'); END;

CREATE TRIGGER pgqueue.encrypted_args BEFORE UPDATE OF args ON pgqueue.job
WHEN EXISTS (SELECT 1 FROM pgqueue.encryption WHERE name = 'required')
AND substr(NEW.args, 1, 5) <> 'enc1:' AND NEW.args <> OLD.args
BEGIN SELECT RAISE(ABORT, 'this database requires encryption: give Client(keys=), or set PGQUEUE_KEYS'); END;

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

CREATE INDEX pgqueue.job_lane ON pgqueue.job (state, queue, kind, priority, grp, run_at);

CREATE INDEX pgqueue.job_turn ON pgqueue.job (queue, priority, grp, run_at) WHERE state = 'available';

CREATE INDEX pgqueue.job_waiting_sequence ON pgqueue.job (sequence) WHERE wait IS NOT NULL AND sequence IS NOT NULL;

CREATE INDEX pgqueue.job_parent ON pgqueue.job (parent_id) WHERE parent_id IS NOT NULL;

CREATE TABLE pgqueue.history (
    id INTEGER PRIMARY KEY,
    state TEXT NOT NULL,
    kind TEXT NOT NULL,
    queue TEXT NOT NULL,
    grp TEXT NOT NULL,
    priority INTEGER NOT NULL,
    args TEXT NOT NULL,
    tags TEXT,
    meta TEXT,
    unique_key TEXT,
    sequence TEXT,
    created_at INTEGER NOT NULL,
    run_at INTEGER NOT NULL,
    first_due_at INTEGER,
    started_at INTEGER,
    expires_at INTEGER,
    attempt INTEGER NOT NULL,
    max_attempts INTEGER NOT NULL,
    max_attempts_unset INTEGER,
    prior_attempts INTEGER,
    crashes INTEGER NOT NULL,
    snoozes INTEGER,
    errors TEXT,
    worker_id INTEGER,
    claim INTEGER,
    watched INTEGER NOT NULL,
    workflow_id INTEGER,
    parent_id INTEGER,
    name TEXT,
    awaits TEXT,
    finished_at INTEGER NOT NULL,
    output TEXT,
    error TEXT,
    unwinding TEXT
);

CREATE INDEX pgqueue.history_cell ON pgqueue.history (state, queue, kind);

CREATE INDEX pgqueue.history_group ON pgqueue.history (grp) WHERE grp <> '';

CREATE INDEX pgqueue.history_tags ON pgqueue.history (id, tags) WHERE tags IS NOT NULL;

CREATE INDEX pgqueue.history_sequence ON pgqueue.history (sequence, state)
WHERE sequence IS NOT NULL;

CREATE INDEX pgqueue.history_workflow ON pgqueue.history (workflow_id, state, name)
WHERE workflow_id IS NOT NULL;

CREATE INDEX pgqueue.history_parent ON pgqueue.history (parent_id, state) WHERE parent_id IS NOT NULL;

CREATE INDEX pgqueue.history_unwinding ON pgqueue.history (parent_id, unwinding) WHERE unwinding IS NOT NULL;

CREATE INDEX pgqueue.history_undoing ON pgqueue.history (sequence) WHERE unwinding IN ('undo', 'undoing');

-- Only SQLite has this index of the tags of both tables above. The leader keeps it.
CREATE TABLE pgqueue.tag (tag TEXT NOT NULL, id INTEGER NOT NULL, PRIMARY KEY (tag, id)) WITHOUT ROWID;

CREATE INDEX pgqueue.tag_job ON pgqueue.tag (id);

CREATE TABLE pgqueue.note (
    job_id INTEGER NOT NULL,
    topic TEXT NOT NULL,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    sort TEXT,
    state TEXT,
    place INTEGER,
    detail TEXT,
    signal TEXT,
    due_at INTEGER,
    began_at INTEGER,
    ended_at INTEGER,
    version INTEGER,
    PRIMARY KEY (job_id, topic, name)
);

CREATE INDEX pgqueue.note_late ON pgqueue.note (job_id, place) WHERE place > 100;

CREATE TABLE pgqueue.cancellation (job_id INTEGER PRIMARY KEY, erase INTEGER);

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

CREATE TABLE pgqueue.unique_key (
    key TEXT PRIMARY KEY,
    job_id INTEGER NOT NULL,
    until TEXT NOT NULL,
    expires_at INTEGER,
    basis TEXT
) WITHOUT ROWID;

CREATE INDEX pgqueue.unique_key_expiry ON pgqueue.unique_key (expires_at)
WHERE expires_at IS NOT NULL;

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

-- JOBS THAT WAIT

CREATE TABLE pgqueue.workflow (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    created_at INTEGER NOT NULL
);

CREATE TABLE pgqueue.edge (parent_id INTEGER NOT NULL, child_id INTEGER NOT NULL, state TEXT NOT NULL);

CREATE INDEX pgqueue.edge_parent ON pgqueue.edge (parent_id, state);

CREATE INDEX pgqueue.edge_child ON pgqueue.edge (child_id, state);

CREATE TABLE pgqueue.addition (
    job_id INTEGER NOT NULL,
    digest TEXT NOT NULL,
    added_id INTEGER NOT NULL,
    run TEXT NOT NULL,
    PRIMARY KEY (job_id, digest, added_id)
) WITHOUT ROWID;

CREATE TABLE pgqueue.settler_inbox (
    place INTEGER PRIMARY KEY,
    job_id INTEGER,
    workflow_id INTEGER,
    sequence TEXT,
    durable_id INTEGER,
    signal TEXT
);

CREATE TABLE pgqueue.signal (
    key TEXT NOT NULL UNIQUE,
    id INTEGER PRIMARY KEY,
    created_at INTEGER NOT NULL DEFAULT pgqueue.now(),
    payload TEXT NOT NULL DEFAULT 'null',
    tags TEXT
);

CREATE INDEX pgqueue.signal_time ON pgqueue.signal (created_at);

-- So that another program signals with one INSERT.
CREATE TRIGGER pgqueue.signal_post AFTER INSERT ON pgqueue.signal BEGIN
    INSERT INTO pgqueue.settler_inbox (signal) VALUES (NEW.key);
END;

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

CREATE TABLE pgqueue.signal_wait (
    job_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    due_at INTEGER,
    PRIMARY KEY (job_id, key)
) WITHOUT ROWID;

CREATE INDEX pgqueue.signal_wait_key ON pgqueue.signal_wait (key);

CREATE INDEX pgqueue.signal_wait_timeout ON pgqueue.signal_wait (due_at) WHERE due_at IS NOT NULL;

-- WORKERS

CREATE TABLE pgqueue.worker (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'running',
    lost INTEGER NOT NULL DEFAULT 0,
    started_at INTEGER NOT NULL,
    heartbeat_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    overdue_since INTEGER,
    stuck TEXT NOT NULL DEFAULT '[]',
    trying INTEGER,
    listening INTEGER,
    release INTEGER CONSTRAINT "stop workers older than pgqueue 0.3.0, and upgrade them" CHECK (release IS NOT NULL OR lost),
    info TEXT NOT NULL
);

CREATE TABLE pgqueue.leader (
    id INTEGER PRIMARY KEY,
    worker_id INTEGER NOT NULL,
    term INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
);

CREATE TABLE pgqueue.worker_order (worker_id INTEGER, wanted TEXT, PRIMARY KEY (worker_id, wanted));

CREATE TABLE pgqueue.ended_worker (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    info TEXT NOT NULL,
    ending TEXT NOT NULL,
    exit TEXT,
    started_at INTEGER NOT NULL,
    ended_at INTEGER NOT NULL
);

CREATE INDEX pgqueue.ended_worker_time ON pgqueue.ended_worker (ended_at);

CREATE TABLE pgqueue.rescue (
    worker_id INTEGER,
    job_id INTEGER,
    attempt INTEGER NOT NULL,
    state TEXT NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (worker_id, job_id)
);

CREATE INDEX pgqueue.rescue_job ON pgqueue.rescue (job_id);

CREATE INDEX pgqueue.rescue_time ON pgqueue.rescue (at);

-- RULES AND SCHEDULES

CREATE TABLE pgqueue.rule (topic TEXT, name TEXT, value TEXT NOT NULL, PRIMARY KEY (topic, name));

CREATE TABLE pgqueue.rule_change (
    version INTEGER PRIMARY KEY,
    topic TEXT NOT NULL,
    name TEXT NOT NULL,
    queue TEXT,
    grp TEXT
);

CREATE TABLE pgqueue.gate (scope TEXT, name TEXT, counter INTEGER NOT NULL, PRIMARY KEY (scope, name));

CREATE TABLE pgqueue.rate_start (
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    grp TEXT NOT NULL,
    slot INTEGER NOT NULL,
    jobs INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    recorded_at INTEGER,
    PRIMARY KEY (slot, scope, name, grp)
);

CREATE INDEX pgqueue.rate_start_expiry ON pgqueue.rate_start (expires_at);

CREATE UNIQUE INDEX pgqueue.rate_start_bucket ON pgqueue.rate_start (scope, name, grp, slot);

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

CREATE TABLE pgqueue.schedule (
    name TEXT PRIMARY KEY,
    timing TEXT NOT NULL,
    spec TEXT NOT NULL,
    args TEXT NOT NULL,
    jitter INTEGER NOT NULL DEFAULT 0,
    paused INTEGER NOT NULL DEFAULT 0,
    next_at INTEGER,
    fired_until INTEGER NOT NULL,
    gap_from INTEGER NOT NULL DEFAULT 0,
    gap_until INTEGER NOT NULL DEFAULT 0,
    last_run_at INTEGER,
    last_job_id INTEGER,
    start_at INTEGER,
    end_at INTEGER,
    last_skipped_at INTEGER,
    declared_next_at INTEGER NOT NULL DEFAULT 0
);

CREATE INDEX pgqueue.schedule_due ON pgqueue.schedule (next_at) WHERE next_at IS NOT NULL AND NOT paused;

CREATE INDEX pgqueue.schedule_declared_due ON pgqueue.schedule (declared_next_at) WHERE next_at IS NULL AND NOT paused;

CREATE TABLE pgqueue.encryption (name TEXT PRIMARY KEY, value TEXT);

-- STATISTICS AND THE LOG OF ACTIONS

CREATE TABLE pgqueue.tally (
    at INTEGER NOT NULL,
    state TEXT NOT NULL,
    queue TEXT NOT NULL,
    kind TEXT NOT NULL,
    kept INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    waited INTEGER NOT NULL
);

CREATE TABLE pgqueue.total (
    state TEXT,
    queue TEXT,
    kind TEXT,
    kept INTEGER NOT NULL,
    spared INTEGER,
    spared_to INTEGER,
    spared_at INTEGER,
    PRIMARY KEY (state, queue, kind)
);

CREATE TABLE pgqueue.activity (
    minute INTEGER,
    queue TEXT,
    state TEXT,
    jobs INTEGER NOT NULL,
    waited INTEGER NOT NULL,
    PRIMARY KEY (minute, queue, state)
);

CREATE TABLE pgqueue.timing (id INTEGER PRIMARY KEY, at INTEGER NOT NULL, body TEXT NOT NULL);

CREATE TABLE pgqueue.kind_total (
    kind TEXT PRIMARY KEY,
    latest INTEGER NOT NULL,
    counts TEXT,
    slowdown TEXT,
    checked_at INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE pgqueue.kind_mark (
    kind TEXT,
    at INTEGER,
    expires_at INTEGER NOT NULL,
    counts TEXT NOT NULL,
    PRIMARY KEY (kind, at)
);

CREATE INDEX pgqueue.kind_mark_expiry ON pgqueue.kind_mark (expires_at);

CREATE TABLE pgqueue.action_log (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at INTEGER NOT NULL,
    actor TEXT,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    outcome TEXT,
    key TEXT UNIQUE
);

CREATE INDEX pgqueue.action_log_time ON pgqueue.action_log (at);

-- IDS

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
