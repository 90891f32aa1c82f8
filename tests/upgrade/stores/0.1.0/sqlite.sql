BEGIN TRANSACTION;
CREATE TABLE pgqueue_activity (
    minute INTEGER,
    queue TEXT,
    state TEXT,
    jobs INTEGER NOT NULL,
    waited INTEGER NOT NULL,
    PRIMARY KEY (minute, queue, state)
);
INSERT INTO "pgqueue_activity" VALUES(1798912260000000,'default','cancelled',1,0);
INSERT INTO "pgqueue_activity" VALUES(1798912260000000,'default','completed',1,35);
INSERT INTO "pgqueue_activity" VALUES(1798912260000000,'default','dead',1,70);
INSERT INTO "pgqueue_activity" VALUES(1798912260000000,'default','retryable',2,0);
CREATE TABLE pgqueue_cancellation (job_id INTEGER PRIMARY KEY);
CREATE TABLE pgqueue_edge (parent_id INTEGER NOT NULL, child_id INTEGER NOT NULL, state TEXT NOT NULL);
INSERT INTO "pgqueue_edge" VALUES(5,6,'pending');
INSERT INTO "pgqueue_edge" VALUES(7,8,'pending');
INSERT INTO "pgqueue_edge" VALUES(11,12,'new');
CREATE TABLE pgqueue_gate (scope TEXT, name TEXT, counter INTEGER NOT NULL, PRIMARY KEY (scope, name));
INSERT INTO "pgqueue_gate" VALUES('rules','',4);
INSERT INTO "pgqueue_gate" VALUES('kind','job',5);
CREATE TABLE pgqueue_history (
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
INSERT INTO "pgqueue_history" VALUES(1,1483552280730000,1483552280730000,0,1,25,0,0,'completed','default','','job',2,1,1483552280765000,NULL,'{"label":"completed","do":null}','["a"]','{"m":1}',NULL,'a2eac5f2bdc9b02fae0b8e45d6b4dce8',NULL,NULL,NULL,NULL,1483552280805000,'{"\u00e9":1}',NULL);
INSERT INTO "pgqueue_history" VALUES(2,1483552280732000,1483552280742000,0,1,25,0,1,'dead','default','','job',2,2,1483552280812000,NULL,'{"label":"dead","do":"die"}',NULL,NULL,'[[1, 1798912280825000, "no", null]]',NULL,'halted',NULL,NULL,NULL,1483552280825000,NULL,'no');
INSERT INTO "pgqueue_history" VALUES(4,1483552280735000,1483552280735000,0,0,25,0,0,'cancelled','default','','job',NULL,NULL,NULL,NULL,'{"label":"cancelled","do":null}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1483552280738000,NULL,NULL);
CREATE TABLE pgqueue_inbox (id INTEGER PRIMARY KEY, job_id INTEGER, workflow_id INTEGER, sequence TEXT);
INSERT INTO "pgqueue_inbox" VALUES(1,12,NULL,NULL);
INSERT INTO "pgqueue_inbox" VALUES(2,16,NULL,NULL);
CREATE TABLE pgqueue_job (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    created_at INTEGER NOT NULL DEFAULT ((CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000)),
    run_at INTEGER NOT NULL DEFAULT ((CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000)),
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
INSERT INTO "pgqueue_job" VALUES(3,1483552280733000,1483552280733000,0,0,25,0,1,'pending','default','','job',NULL,NULL,NULL,NULL,'{"label":"halted","do":null}',NULL,NULL,NULL,NULL,'halted',NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(5,1483552280746000,4637152280844000,0,1,25,0,1,'retryable','default','','job',NULL,NULL,1483552280828000,1483552280746000,'{"label":"retryable","do":"fail"}',NULL,NULL,'[[1, 1798912280843000, "The handler asked for a retry", null]]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(6,1483552280749000,1483552280749000,0,0,25,0,0,'pending','default','','job',NULL,NULL,NULL,NULL,'{"label":"child","do":null}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(7,1483552280754000,4637152280858000,0,1,25,0,1,'retryable','default','','job',NULL,NULL,1483552280852000,1483552280754000,'{"label":"charge","do":"fail"}',NULL,NULL,'[[1, 1798912280857000, "The handler asked for a retry", null]]',NULL,NULL,1,'charge',NULL);
INSERT INTO "pgqueue_job" VALUES(8,1483552280754000,1483552280754000,0,0,25,0,1,'pending','default','','job',NULL,NULL,NULL,NULL,'{"label":"ship"}',NULL,NULL,NULL,NULL,NULL,1,'ship',NULL);
INSERT INTO "pgqueue_job" VALUES(9,1483552280754000,1483552280754000,0,0,25,0,1,'pending','default','','job',NULL,NULL,NULL,NULL,'{"label":"on_success"}',NULL,NULL,NULL,NULL,NULL,1,'on_success','success');
INSERT INTO "pgqueue_job" VALUES(10,1483552280895000,1483552280895000,0,1,25,0,0,'running','default','','job',3,1,1483552280948000,NULL,'{"label":"running","do":"crash"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(11,1483552281974000,1483552281974000,3,0,25,0,0,'available','default','acme','job',NULL,NULL,NULL,NULL,'{"label":"available","do":null}',NULL,NULL,NULL,'305eb0dacb72a16578793cd0debd3801',NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(12,1483552281977000,1483552281977000,0,0,25,0,0,'pending','default','','job',NULL,NULL,NULL,NULL,'{"label":"unsettled","do":null}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(13,1483552281979000,4637152281979000,0,0,25,0,0,'scheduled','default','','job',NULL,NULL,NULL,NULL,'{"label":"scheduled","do":null}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(14,1483552281981000,1483552281981000,0,0,25,0,0,'available','paused','','job',NULL,NULL,NULL,NULL,'{"label":"paused","do":null}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(15,1483552281985000,1483552281985000,0,0,25,0,1,'available','default','','job',NULL,NULL,NULL,NULL,'{"label":"member"}',NULL,NULL,NULL,NULL,NULL,2,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(16,1483552281985000,1483552281985000,0,0,25,0,1,'pending','default','','job',NULL,NULL,NULL,NULL,'{"label":"on_finish"}',NULL,NULL,NULL,NULL,NULL,2,'on_finish','finish');
CREATE TABLE pgqueue_leader (
    id INTEGER PRIMARY KEY,
    worker_id INTEGER NOT NULL,
    term INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
);
INSERT INTO "pgqueue_leader" VALUES(1,1,1,1798912310720000);
CREATE TABLE pgqueue_migration (version INTEGER PRIMARY KEY);
INSERT INTO "pgqueue_migration" VALUES(1);
CREATE TABLE pgqueue_note (
    job_id INTEGER NOT NULL,
    topic TEXT NOT NULL,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (job_id, topic, name)
);
INSERT INTO "pgqueue_note" VALUES(1,'step','first','"saved before"');
INSERT INTO "pgqueue_note" VALUES(1,'progress','','[1, 2, "half way"]');
INSERT INTO "pgqueue_note" VALUES(2,'step','first','"saved before"');
INSERT INTO "pgqueue_note" VALUES(2,'progress','','[1, 2, "half way"]');
INSERT INTO "pgqueue_note" VALUES(5,'step','first','"saved before"');
INSERT INTO "pgqueue_note" VALUES(5,'progress','','[1, 2, "half way"]');
INSERT INTO "pgqueue_note" VALUES(7,'step','first','"saved before"');
INSERT INTO "pgqueue_note" VALUES(7,'progress','','[1, 2, "half way"]');
INSERT INTO "pgqueue_note" VALUES(10,'step','first','"saved before"');
CREATE TABLE pgqueue_rate_start (
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    grp TEXT NOT NULL,
    slot INTEGER NOT NULL,
    jobs INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (slot, scope, name, grp)
);
INSERT INTO "pgqueue_rate_start" VALUES('kind','job','',1753325809718,1,1483552281796000);
INSERT INTO "pgqueue_rate_start" VALUES('kind','job','',1753325809759,1,1483552281838000);
INSERT INTO "pgqueue_rate_start" VALUES('kind','job','',1753325809773,1,1483552281853000);
INSERT INTO "pgqueue_rate_start" VALUES('kind','job','',1753325809797,1,1483552281877000);
INSERT INTO "pgqueue_rate_start" VALUES('kind','job','',1753325809890,1,1483552281973000);
CREATE TABLE pgqueue_rule (topic TEXT, name TEXT, value TEXT NOT NULL, PRIMARY KEY (topic, name));
INSERT INTO "pgqueue_rule" VALUES('completed','','inf');
INSERT INTO "pgqueue_rule" VALUES('cancelled','','3153600000.0');
INSERT INTO "pgqueue_rule" VALUES('completed','forgetful','0.0');
INSERT INTO "pgqueue_rule" VALUES('kind','job','{"concurrency": 1, "rate": 1000, "per": 1.0, "per_group": true}');
INSERT INTO "pgqueue_rule" VALUES('pause','paused','');
CREATE TABLE pgqueue_schedule (
    name TEXT PRIMARY KEY,
    timing TEXT NOT NULL,
    spec TEXT NOT NULL,
    args TEXT NOT NULL,
    paused INTEGER NOT NULL DEFAULT 0,
    fired_until INTEGER NOT NULL,
    last_run_at INTEGER,
    last_job_id INTEGER
);
INSERT INTO "pgqueue_schedule" VALUES('hourly','3600000000','{"kind": "job", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": null, "meta": null, "sequence": null, "name": null, "awaits": null, "unique": {"key": null, "fields": null, "per_queue": false, "period": null, "until": "finished", "replace": false}, "after": []}','{}',1,1483552280690000,NULL,NULL);
INSERT INTO "pgqueue_schedule" VALUES('yearly','["0 9 1 1 *", "Asia/Tokyo"]','{"kind": "job", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": "[\"yearly\"]", "meta": null, "sequence": null, "name": null, "awaits": null, "unique": null, "after": []}','{}',0,1483552280690000,NULL,NULL);
CREATE TABLE pgqueue_tag (tag TEXT NOT NULL, id INTEGER NOT NULL, PRIMARY KEY (tag, id)) WITHOUT ROWID;
INSERT INTO "pgqueue_tag" VALUES('a',1);
CREATE TABLE pgqueue_tally (
    at INTEGER NOT NULL,
    state TEXT NOT NULL,
    queue TEXT NOT NULL,
    kind TEXT NOT NULL,
    kept INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    waited INTEGER NOT NULL
);
CREATE TABLE pgqueue_total (
    state TEXT,
    queue TEXT,
    kind TEXT,
    kept INTEGER NOT NULL,
    PRIMARY KEY (state, queue, kind)
);
INSERT INTO "pgqueue_total" VALUES('cancelled','default','job',1);
INSERT INTO "pgqueue_total" VALUES('completed','default','job',1);
INSERT INTO "pgqueue_total" VALUES('dead','default','job',1);
CREATE TABLE pgqueue_unique_key (
    key TEXT PRIMARY KEY,
    job_id INTEGER NOT NULL,
    until TEXT NOT NULL,
    expires_at INTEGER
) WITHOUT ROWID;
INSERT INTO "pgqueue_unique_key" VALUES('305eb0dacb72a16578793cd0debd3801',11,'finished',NULL);
INSERT INTO "pgqueue_unique_key" VALUES('a2eac5f2bdc9b02fae0b8e45d6b4dce8',1,'finished',4637152280729000);
CREATE TABLE pgqueue_worker (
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
INSERT INTO "pgqueue_worker" VALUES(3,'crashed','running',0,1798912280938000,1798912280938000,1798912281938000,NULL,'[]',NULL,'{"threads": 10, "kinds": ["job"], "schedules": [], "limits": {}, "host": "host", "pid": 19619, "queues": null}');
CREATE TABLE pgqueue_workflow (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    created_at INTEGER NOT NULL
);
INSERT INTO "pgqueue_workflow" VALUES(1,'order',1483552280754000);
INSERT INTO "pgqueue_workflow" VALUES(2,'batch',1483552281985000);
CREATE INDEX pgqueue_job_lane ON pgqueue_job (state, queue, priority, grp, kind, run_at);
CREATE INDEX pgqueue_job_timer ON pgqueue_job (run_at) WHERE state IN ('scheduled', 'retryable');
CREATE INDEX pgqueue_job_group ON pgqueue_job (grp) WHERE grp <> '';
CREATE INDEX pgqueue_job_tags ON pgqueue_job (id, tags) WHERE tags IS NOT NULL;
CREATE INDEX pgqueue_job_sequence ON pgqueue_job (sequence, (state = 'pending'))
WHERE sequence IS NOT NULL;
CREATE INDEX pgqueue_job_workflow ON pgqueue_job (workflow_id, name) WHERE workflow_id IS NOT NULL;
CREATE INDEX pgqueue_history_cell ON pgqueue_history (state, queue, kind);
CREATE INDEX pgqueue_history_group ON pgqueue_history (grp) WHERE grp <> '';
CREATE INDEX pgqueue_history_tags ON pgqueue_history (id, tags) WHERE tags IS NOT NULL;
CREATE INDEX pgqueue_history_sequence ON pgqueue_history (sequence, state)
WHERE sequence IS NOT NULL;
CREATE INDEX pgqueue_history_workflow ON pgqueue_history (workflow_id, state, name)
WHERE workflow_id IS NOT NULL;
CREATE INDEX pgqueue_tag_job ON pgqueue_tag (id);
CREATE INDEX pgqueue_unique_key_expiry ON pgqueue_unique_key (expires_at)
WHERE expires_at IS NOT NULL;
CREATE INDEX pgqueue_edge_parent ON pgqueue_edge (parent_id, state);
CREATE INDEX pgqueue_edge_child ON pgqueue_edge (child_id, state);
CREATE INDEX pgqueue_rate_start_expiry ON pgqueue_rate_start (expires_at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('pgqueue_job',16);
INSERT INTO "sqlite_sequence" VALUES('pgqueue_worker',3);
INSERT INTO "sqlite_sequence" VALUES('pgqueue_workflow',2);
COMMIT;
