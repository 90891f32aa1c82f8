-- The same changes as on PostgreSQL, whose migration says what each is for.
ALTER TABLE pgqueue.job ADD expires_at INTEGER;

ALTER TABLE pgqueue.job ADD parent_id INTEGER;

ALTER TABLE pgqueue.job ADD snoozes INTEGER;

ALTER TABLE pgqueue.history ADD expires_at INTEGER;

ALTER TABLE pgqueue.history ADD parent_id INTEGER;

ALTER TABLE pgqueue.history ADD snoozes INTEGER;

ALTER TABLE pgqueue.job ADD expires_after INTEGER;

CREATE INDEX pgqueue.job_expiry ON pgqueue.job (expires_at) WHERE expires_at IS NOT NULL;

-- Set while the workers that claim a job cannot read it.
ALTER TABLE pgqueue.job ADD unreadable_since INTEGER;

ALTER TABLE pgqueue.job ADD missing_key TEXT;

CREATE TABLE pgqueue.encryption (name TEXT PRIMARY KEY, value TEXT);

CREATE INDEX pgqueue.job_unreadable ON pgqueue.job (unreadable_since) WHERE unreadable_since IS NOT NULL;

ALTER TABLE pgqueue.schedule ADD next_at INTEGER;

ALTER TABLE pgqueue.schedule ADD jitter INTEGER NOT NULL DEFAULT 0;

ALTER TABLE pgqueue.schedule ADD gap_from INTEGER NOT NULL DEFAULT 0;

ALTER TABLE pgqueue.schedule ADD gap_until INTEGER NOT NULL DEFAULT 0;

CREATE INDEX IF NOT EXISTS pgqueue.job_timer_kind ON pgqueue.job (queue, kind, run_at)
WHERE state IN ('scheduled', 'retryable');

CREATE INDEX pgqueue.schedule_due ON pgqueue.schedule (next_at) WHERE next_at IS NOT NULL AND NOT paused;

CREATE TABLE pgqueue.addition (
    job_id INTEGER NOT NULL,
    digest TEXT NOT NULL,
    added_id INTEGER NOT NULL,
    run TEXT NOT NULL,
    PRIMARY KEY (job_id, digest, added_id)
) WITHOUT ROWID;

-- This section leaves workers of version 1 nothing to claim, lead, prune or settle.
UPDATE pgqueue.gate SET name = '2' WHERE scope = 'rules';

INSERT INTO pgqueue.rule VALUES ('version', '', '0');

UPDATE pgqueue.leader SET id = 2, expires_at = 0;

UPDATE pgqueue.rule SET topic = 'keep ' || topic WHERE topic IN ('completed', 'cancelled', 'dead');

INSERT INTO pgqueue.rule VALUES ('completed', '', 'inf'), ('cancelled', '', 'inf');

-- A copy, since RENAME fails if any view or trigger of the application's is broken.
CREATE TABLE pgqueue.settler_inbox (id INTEGER PRIMARY KEY, job_id INTEGER, workflow_id INTEGER, sequence TEXT);

INSERT INTO pgqueue.settler_inbox SELECT * FROM pgqueue.inbox;

DROP TABLE pgqueue.inbox;

CREATE VIEW pgqueue.inbox AS SELECT id, job_id, workflow_id, sequence FROM pgqueue.settler_inbox WHERE 1 = 0;

CREATE TRIGGER pgqueue.inbox_post INSTEAD OF INSERT ON pgqueue.inbox BEGIN
    INSERT INTO pgqueue.settler_inbox (job_id, workflow_id, sequence)
    VALUES (NEW.job_id, NEW.workflow_id, NEW.sequence);
END;

CREATE TRIGGER pgqueue.inbox_take INSTEAD OF DELETE ON pgqueue.inbox BEGIN SELECT 1; END;

DROP INDEX pgqueue.job_lane;

CREATE INDEX pgqueue.job_lane ON pgqueue.job (state, queue, kind, priority, grp, run_at);

CREATE INDEX pgqueue.job_turn ON pgqueue.job (queue, priority, grp, run_at) WHERE state = 'available';

CREATE UNIQUE INDEX pgqueue.rate_start_bucket ON pgqueue.rate_start (scope, name, grp, slot);

INSERT INTO pgqueue.rate_start
SELECT scope, name, '', -slot, sum(jobs), max(expires_at) FROM pgqueue.rate_start WHERE grp <> ''
GROUP BY scope, name, slot;

ALTER TABLE pgqueue.rate_start ADD recorded_at INTEGER;

CREATE TABLE pgqueue.rule_change (version INTEGER PRIMARY KEY, topic TEXT NOT NULL, name TEXT NOT NULL);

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

CREATE TABLE pgqueue.timing (id INTEGER PRIMARY KEY, at INTEGER NOT NULL, body TEXT NOT NULL);

CREATE TABLE pgqueue.kind_total (kind TEXT PRIMARY KEY, latest INTEGER NOT NULL, counts TEXT);

CREATE TABLE pgqueue.kind_mark (
    kind TEXT,
    at INTEGER,
    expires_at INTEGER NOT NULL,
    counts TEXT NOT NULL,
    PRIMARY KEY (kind, at)
);

CREATE INDEX pgqueue.kind_mark_expiry ON pgqueue.kind_mark (expires_at);

CREATE TABLE pgqueue.worker_order (worker_id INTEGER, wanted TEXT, PRIMARY KEY (worker_id, wanted));

ALTER TABLE pgqueue.unique_key ADD basis TEXT;

ALTER TABLE pgqueue.cancellation ADD erase INTEGER;

ALTER TABLE pgqueue.job ADD wait TEXT;

CREATE INDEX pgqueue.job_waiting ON pgqueue.job (created_at) WHERE wait IS NOT NULL;

CREATE INDEX pgqueue.job_waiting_sequence ON pgqueue.job (sequence) WHERE wait IS NOT NULL AND sequence IS NOT NULL;

CREATE INDEX pgqueue.job_parent ON pgqueue.job (parent_id) WHERE parent_id IS NOT NULL;

CREATE INDEX pgqueue.history_parent ON pgqueue.history (parent_id, state) WHERE parent_id IS NOT NULL;

ALTER TABLE pgqueue.history ADD unwinding TEXT;

CREATE INDEX pgqueue.history_unwinding ON pgqueue.history (parent_id, unwinding) WHERE unwinding IS NOT NULL;

CREATE INDEX pgqueue.history_undoing ON pgqueue.history (sequence) WHERE unwinding IN ('undo', 'undoing');

ALTER TABLE pgqueue.note ADD sort TEXT;

ALTER TABLE pgqueue.note ADD state TEXT;

ALTER TABLE pgqueue.note ADD place INTEGER;

ALTER TABLE pgqueue.note ADD detail TEXT;

ALTER TABLE pgqueue.note ADD signal TEXT;

ALTER TABLE pgqueue.note ADD due_at INTEGER;

ALTER TABLE pgqueue.note ADD began_at INTEGER;

ALTER TABLE pgqueue.note ADD ended_at INTEGER;

CREATE INDEX pgqueue.note_late ON pgqueue.note (job_id, place) WHERE place > 100;

CREATE TABLE pgqueue.signal (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    created_at INTEGER NOT NULL DEFAULT pgqueue.now(),
    payload TEXT NOT NULL DEFAULT 'null',
    tags TEXT
);

CREATE INDEX pgqueue.signal_time ON pgqueue.signal (created_at);

CREATE TABLE pgqueue.signal_wait (
    job_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    due_at INTEGER,
    PRIMARY KEY (job_id, key)
) WITHOUT ROWID;

CREATE INDEX pgqueue.signal_wait_key ON pgqueue.signal_wait (key);

CREATE INDEX pgqueue.signal_wait_timeout ON pgqueue.signal_wait (due_at) WHERE due_at IS NOT NULL;

ALTER TABLE pgqueue.settler_inbox ADD durable_id INTEGER;

ALTER TABLE pgqueue.settler_inbox ADD signal TEXT;

-- So that another program signals with one INSERT.
CREATE TRIGGER pgqueue.signal_post AFTER INSERT ON pgqueue.signal BEGIN
    INSERT INTO pgqueue.settler_inbox (signal) VALUES (NEW.key);
END;

-- Code of version 1 is refused the writes that would now do harm.
INSERT INTO pgqueue.rule_change SELECT counter, 'version', '' FROM pgqueue.gate WHERE scope = 'rules';

CREATE TRIGGER pgqueue.guard_rule_insert BEFORE INSERT ON pgqueue.rule BEGIN
    SELECT RAISE(ABORT, 'the tables are newer than this release of pgqueue: upgrade it to do this')
    FROM pgqueue.rule_change WHERE version = (SELECT counter FROM pgqueue.gate WHERE scope = 'rules');
END;

CREATE TRIGGER pgqueue.guard_rule_delete BEFORE DELETE ON pgqueue.rule BEGIN
    SELECT RAISE(ABORT, 'the tables are newer than this release of pgqueue: upgrade it to do this')
    FROM pgqueue.rule_change WHERE version = (SELECT counter FROM pgqueue.gate WHERE scope = 'rules');
END;

ALTER TABLE pgqueue.tally ADD version INTEGER;

CREATE TRIGGER pgqueue.guard_tally AFTER INSERT ON pgqueue.tally
WHEN NEW.version IS NULL AND (NEW.kept < 0 OR NEW.state IN ('dead', 'cancelled')) BEGIN
    SELECT RAISE(ABORT, 'the tables are newer than this release of pgqueue: upgrade it to do this')
    WHERE NEW.kept < 0 OR EXISTS (
        SELECT 1 FROM pgqueue.history AS job
        WHERE state = NEW.state AND queue = NEW.queue AND kind = NEW.kind AND snoozes IS NULL AND (
            name IS NOT NULL AND workflow_id IS NULL
            OR EXISTS (SELECT 1 FROM pgqueue.note WHERE job_id = job.id AND sort <> 'step')
        )
    );
END;
