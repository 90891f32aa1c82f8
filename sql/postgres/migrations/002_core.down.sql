DROP FUNCTION pgqueue.guard_rule, pgqueue.guard_tally, pgqueue.refuse_version_1 CASCADE;

ALTER TABLE pgqueue.tally DROP version;

DROP FUNCTION pgqueue.refuse_plain, pgqueue.guard_digests CASCADE;

DELETE FROM pgqueue.gate WHERE scope = 'digests';

DROP TABLE pgqueue.encryption;

DROP FUNCTION pgqueue.signal;

DELETE FROM pgqueue.note WHERE sort <> 'step';

DELETE FROM pgqueue.settler_inbox WHERE coalesce(job_id, workflow_id) IS NULL AND sequence IS NULL;

UPDATE pgqueue.edge SET state = 'pending' WHERE state = 'ordered';

-- Version 1 cannot wake a job, so those that wait run now.
UPDATE pgqueue.job SET state = 'available' WHERE state = 'pending' AND wait IS NOT NULL;

DROP TABLE pgqueue.signal_wait;

DROP TABLE pgqueue.signal;

DROP INDEX pgqueue.job_waiting;

DROP INDEX pgqueue.job_waiting_sequence;

DROP INDEX pgqueue.job_parent;

DROP INDEX pgqueue.history_parent;

DROP INDEX pgqueue.history_unwinding;

DROP INDEX pgqueue.history_undoing;

ALTER TABLE pgqueue.settler_inbox DROP durable_id, DROP signal;

ALTER TABLE pgqueue.note
    DROP sort, DROP state, DROP place, DROP detail, DROP signal, DROP due_at, DROP began_at, DROP ended_at;

ALTER TABLE pgqueue.history DROP unwinding;

ALTER TABLE pgqueue.job DROP wait;

ALTER SEQUENCE pgqueue.job_id OWNED BY NONE;

DROP FUNCTION pgqueue.insert_job;

DROP FUNCTION pgqueue.enqueue;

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

-- The table cannot go while this transaction's own enqueues have notices waiting for its commit.
SET CONSTRAINTS pgqueue.send_notice IMMEDIATE;

DROP TABLE pgqueue.notice;

DROP FUNCTION pgqueue.announce, pgqueue.defer_notice, pgqueue.send_notice, pgqueue.notify;

DROP TABLE pgqueue.rule_change;

DELETE FROM pgqueue.rule WHERE strpos(name, E'\n') > 0 OR topic = 'pause' AND value <> '';

ALTER TABLE pgqueue.rate_start DROP CONSTRAINT rate_start_pkey, ADD PRIMARY KEY (slot, scope, name, grp);

DROP INDEX pgqueue.job_turn, pgqueue.job_lane;

CREATE INDEX job_lane ON pgqueue.job (state, queue, priority, grp, kind, run_at, id)
WHERE state <> 'running';

DROP VIEW pgqueue.inbox;

ALTER TABLE pgqueue.settler_inbox RENAME TO inbox;

DELETE FROM pgqueue.rule WHERE topic IN ('version', 'completed', 'cancelled', 'dead');

UPDATE pgqueue.rule SET topic = substr(topic, 6) WHERE topic LIKE 'keep %';

UPDATE pgqueue.leader SET id = 1, expires_at = 0;

UPDATE pgqueue.gate SET name = '' WHERE scope = 'rules';

DROP TABLE pgqueue.addition;

ALTER TABLE pgqueue.rate_start DROP recorded_at;

DELETE FROM pgqueue.schedule WHERE next_at IS NOT NULL;

ALTER TABLE pgqueue.schedule DROP next_at, DROP jitter, DROP gap_from, DROP gap_until;

DROP INDEX pgqueue.job_timer_kind;

ALTER TABLE pgqueue.job DROP unreadable_since, DROP missing_key;

ALTER TABLE pgqueue.history DROP expires_at, DROP parent_id, DROP snoozes;

ALTER TABLE pgqueue.job DROP expires_after, DROP expires_at, DROP parent_id, DROP snoozes;

DROP TABLE pgqueue.kind_mark;

DROP TABLE pgqueue.kind_total;

DROP TABLE pgqueue.timing;

DROP TABLE pgqueue.action_log;

DROP TABLE pgqueue.rescue;

DROP TABLE pgqueue.ended_worker;

DROP TABLE pgqueue.worker_order;

ALTER TABLE pgqueue.unique_key DROP basis;

ALTER TABLE pgqueue.cancellation DROP erase;
