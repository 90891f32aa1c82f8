-- oldest release: 0.3.0

-- The same changes as on PostgreSQL, whose migration says what each is for.
ALTER TABLE pgqueue.migration ADD oldest_release INTEGER;

ALTER TABLE pgqueue.schedule ADD start_at INTEGER;

ALTER TABLE pgqueue.schedule ADD end_at INTEGER;

ALTER TABLE pgqueue.schedule ADD last_skipped_at INTEGER;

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
