-- Every lock is taken here, all or none. Each wait is far shorter than deadlock_timeout, so this
-- gives way to the application's transactions, and never makes one of them a deadlock's victim.
DO $$
DECLARE
    usual text := current_setting('lock_timeout');
    deadline timestamptz := clock_timestamp() + interval '10 seconds';
BEGIN
    PERFORM set_config('lock_timeout', '100ms', true);
    LOOP
        BEGIN
            LOCK pgqueue.job, pgqueue.history, pgqueue.inbox, pgqueue.schedule, pgqueue.gate,
                pgqueue.rule, pgqueue.leader;
            EXIT;
        EXCEPTION WHEN lock_not_available THEN
            IF clock_timestamp() > deadline THEN
                RAISE lock_not_available USING MESSAGE =
                    'a long transaction or a backup is using the tables of jobs: migrate when it has ended';
            END IF;
            PERFORM pg_sleep(0.2);
        END;
    END LOOP;
    PERFORM set_config('lock_timeout', usual, true);
END $$;

-- Without a default, a new column rewrites no row, and takes no room in a row that lacks it.
ALTER TABLE pgqueue.job ADD expires_at bigint, ADD parent_id bigint, ADD snoozes integer;

ALTER TABLE pgqueue.history ADD expires_at bigint, ADD parent_id bigint, ADD snoozes integer;

-- For when more timers are due than one batch can take. On a large table, build it beforehand
-- with CREATE INDEX CONCURRENTLY.
CREATE INDEX IF NOT EXISTS job_timer_kind ON pgqueue.job (queue, kind, run_at)
WHERE state IN ('scheduled', 'retryable');

-- Only a schedule that was set at run time has next_at; workers time those that they declare.
-- The ticks between gap_from and gap_until were passed over, and may fire if the clock comes back.
ALTER TABLE pgqueue.schedule
    ADD next_at bigint, ADD jitter bigint NOT NULL DEFAULT 0,
    ADD gap_from bigint NOT NULL DEFAULT 0, ADD gap_until bigint NOT NULL DEFAULT 0;

CREATE INDEX schedule_due ON pgqueue.schedule (next_at) WHERE next_at IS NOT NULL AND NOT paused;

-- The unnamed jobs that a job has added to its workflow, and the last run of it that did.
CREATE TABLE pgqueue.addition (
    job_id bigint,
    digest text COLLATE "C",
    added_id bigint,
    run text NOT NULL,
    PRIMARY KEY (job_id, digest, added_id)
);

-- Workers of version 1 accept a newer schema, but would ignore what it adds. The rest of this
-- section leaves them nothing to claim, lead, prune or settle, while their writes still commit.

-- They claim only under the row ('rules', ''), and their enqueues need some version to read.
UPDATE pgqueue.gate SET name = '2' WHERE scope = 'rules';

INSERT INTO pgqueue.rule VALUES ('version', '', '0');

-- They campaign only for row 1.
UPDATE pgqueue.leader SET id = 2, expires_at = 0;

-- Retention moves to new topics, and the old ones say "for ever".
UPDATE pgqueue.rule SET topic = 'keep ' || topic WHERE topic IN ('completed', 'cancelled', 'dead');

INSERT INTO pgqueue.rule VALUES ('completed', '', 'inf'), ('cancelled', '', 'inf');

-- What they post reaches the inbox, but to them it is always empty.
ALTER TABLE pgqueue.inbox RENAME TO settler_inbox;

CREATE VIEW pgqueue.inbox AS SELECT id, job_id, workflow_id, sequence FROM pgqueue.settler_inbox WHERE 1 = 0;

-- Each change of a rule, so that a worker reads only what is new. The oldest are dropped.
CREATE TABLE pgqueue.rule_change (version bigint PRIMARY KEY, topic text NOT NULL, name text NOT NULL);

-- Keep this last. Whoever may use the table of jobs may use the new tables in the same ways.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format(
            'GRANT %s ON %s TO %s', given.privilege_type, added.oid::regclass,
            coalesce(nullif(given.grantee, 0)::regrole::text, 'PUBLIC')
        )
        FROM pg_class AS job, pg_class AS added,
            aclexplode(coalesce(job.relacl, acldefault('r', job.relowner))) AS given
        WHERE job.oid = 'pgqueue.job'::regclass AND added.relnamespace = job.relnamespace
            AND added.relname IN ('addition', 'inbox', 'rule_change') AND given.grantee <> added.relowner
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
