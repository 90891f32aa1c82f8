-- The same tables as on PostgreSQL, whose migration says what each is for. Columns are only TEXT
-- and INTEGER, since Django converts other declared types. AUTOINCREMENT keeps ids from repeating.
CREATE TABLE pgqueue.migration (version INTEGER PRIMARY KEY);

-- The defaults serve programs in other languages.
CREATE TABLE pgqueue.job (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    created_at INTEGER NOT NULL DEFAULT (pgqueue.now()),
    run_at INTEGER NOT NULL DEFAULT (pgqueue.now()),
    priority INTEGER NOT NULL DEFAULT 0,
    attempt INTEGER NOT NULL DEFAULT 0,
    max_attempts INTEGER NOT NULL DEFAULT 25,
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
    CONSTRAINT "run_at and priority are integers" CHECK (
        typeof(run_at) = 'integer' AND typeof(priority) = 'integer'
    ),
    CONSTRAINT "kind, queue and args are text" CHECK (
        typeof(kind) = 'text' AND typeof(queue) = 'text' AND typeof(args) = 'text'
    ),
    CONSTRAINT "max_attempts is an integer" CHECK (typeof(max_attempts) = 'integer'),
    CONSTRAINT "tags is a JSON array" CHECK (tags IS NULL OR json_type(tags) = 'array'),
    CONSTRAINT "meta is a JSON object" CHECK (meta IS NULL OR json_type(meta) = 'object')
);

CREATE INDEX pgqueue.job_lane ON pgqueue.job (state, queue, priority, grp, kind, run_at);

CREATE INDEX pgqueue.job_timer ON pgqueue.job (run_at) WHERE state IN ('scheduled', 'retryable');

CREATE INDEX pgqueue.job_group ON pgqueue.job (grp) WHERE grp <> '';

CREATE INDEX pgqueue.job_tags ON pgqueue.job (id, tags) WHERE tags IS NOT NULL;

CREATE INDEX pgqueue.job_sequence ON pgqueue.job (sequence, (state = 'pending'))
WHERE sequence IS NOT NULL;

CREATE INDEX pgqueue.job_workflow ON pgqueue.job (workflow_id, name) WHERE workflow_id IS NOT NULL;

CREATE TABLE pgqueue.history (
    id INTEGER PRIMARY KEY,
    created_at INTEGER NOT NULL,
    run_at INTEGER NOT NULL,
    priority INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    max_attempts INTEGER NOT NULL,
    crashes INTEGER NOT NULL,
    watched INTEGER NOT NULL,
    state TEXT NOT NULL,
    queue TEXT NOT NULL,
    grp TEXT NOT NULL,
    kind TEXT NOT NULL,
    worker_id INTEGER,
    claim INTEGER,
    started_at INTEGER,
    first_due_at INTEGER,
    args TEXT NOT NULL,
    tags TEXT,
    meta TEXT,
    errors TEXT,
    unique_key TEXT,
    sequence TEXT,
    workflow_id INTEGER,
    name TEXT,
    awaits TEXT,
    finished_at INTEGER NOT NULL,
    output TEXT,
    error TEXT
);

CREATE INDEX pgqueue.history_cell ON pgqueue.history (state, queue, kind);

CREATE INDEX pgqueue.history_group ON pgqueue.history (grp) WHERE grp <> '';

CREATE INDEX pgqueue.history_tags ON pgqueue.history (id, tags) WHERE tags IS NOT NULL;

CREATE INDEX pgqueue.history_sequence ON pgqueue.history (sequence, state)
WHERE sequence IS NOT NULL;

CREATE INDEX pgqueue.history_workflow ON pgqueue.history (workflow_id, state, name)
WHERE workflow_id IS NOT NULL;

-- Only here: an index of the tags of both tables above, which the leader keeps.
CREATE TABLE pgqueue.tag (tag TEXT NOT NULL, id INTEGER NOT NULL, PRIMARY KEY (tag, id)) WITHOUT ROWID;

CREATE INDEX pgqueue.tag_job ON pgqueue.tag (id);

CREATE TABLE pgqueue.note (
    job_id INTEGER NOT NULL,
    topic TEXT NOT NULL,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (job_id, topic, name)
);

CREATE TABLE pgqueue.cancellation (job_id INTEGER PRIMARY KEY);

CREATE TABLE pgqueue.unique_key (
    key TEXT PRIMARY KEY,
    job_id INTEGER NOT NULL,
    until TEXT NOT NULL,
    expires_at INTEGER
) WITHOUT ROWID;

CREATE INDEX pgqueue.unique_key_expiry ON pgqueue.unique_key (expires_at)
WHERE expires_at IS NOT NULL;

CREATE TABLE pgqueue.edge (parent_id INTEGER NOT NULL, child_id INTEGER NOT NULL, state TEXT NOT NULL);

CREATE INDEX pgqueue.edge_parent ON pgqueue.edge (parent_id, state);

CREATE INDEX pgqueue.edge_child ON pgqueue.edge (child_id, state);

CREATE TABLE pgqueue.inbox (id INTEGER PRIMARY KEY, job_id INTEGER, workflow_id INTEGER, sequence TEXT);

CREATE TABLE pgqueue.workflow (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    created_at INTEGER NOT NULL
);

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
    info TEXT NOT NULL
);

CREATE TABLE pgqueue.leader (
    id INTEGER PRIMARY KEY,
    worker_id INTEGER NOT NULL,
    term INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
);

INSERT INTO pgqueue.leader VALUES (1, 0, 0, 0);

CREATE TABLE pgqueue.rule (topic TEXT, name TEXT, value TEXT NOT NULL, PRIMARY KEY (topic, name));

CREATE TABLE pgqueue.gate (scope TEXT, name TEXT, counter INTEGER NOT NULL, PRIMARY KEY (scope, name));

INSERT INTO pgqueue.gate VALUES ('rules', '', 0);

CREATE TABLE pgqueue.rate_start (
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    grp TEXT NOT NULL,
    slot INTEGER NOT NULL,
    jobs INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (slot, scope, name, grp)
);

CREATE INDEX pgqueue.rate_start_expiry ON pgqueue.rate_start (expires_at);

CREATE TABLE pgqueue.schedule (
    name TEXT PRIMARY KEY,
    timing TEXT NOT NULL,
    spec TEXT NOT NULL,
    args TEXT NOT NULL,
    paused INTEGER NOT NULL DEFAULT 0,
    fired_until INTEGER NOT NULL,
    last_run_at INTEGER,
    last_job_id INTEGER
);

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

-- Gives the counter of job ids its row, from which ids are reserved.
INSERT INTO sqlite_sequence (name, seq) VALUES ('pgqueue.job', 0);
