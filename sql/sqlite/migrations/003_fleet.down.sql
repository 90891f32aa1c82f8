-- == Monitoring ==

DROP VIEW pgqueue.jobs;

ALTER TABLE pgqueue.kind_total DROP slowdown;

ALTER TABLE pgqueue.kind_total DROP checked_at;

-- == Claims and notices ==

DROP TABLE pgqueue.turn;

DROP TABLE pgqueue.limit_waiter;

ALTER TABLE pgqueue.rule_change DROP queue;

ALTER TABLE pgqueue.rule_change DROP grp;

ALTER TABLE pgqueue.worker DROP listening;

-- == Schedules ==

-- Release 0.2.0 would fire these outside their bounds.
UPDATE pgqueue.schedule SET paused = true WHERE next_at IS NOT NULL AND coalesce(start_at, end_at) IS NOT NULL;

ALTER TABLE pgqueue.schedule DROP start_at;

ALTER TABLE pgqueue.schedule DROP end_at;

ALTER TABLE pgqueue.schedule DROP last_skipped_at;

DROP INDEX pgqueue.schedule_declared_due;

ALTER TABLE pgqueue.schedule DROP declared_next_at;

-- == Waits and children ==

CREATE INDEX pgqueue.job_waiting ON pgqueue.job (created_at) WHERE wait IS NOT NULL;

-- == Required encryption ==

-- Release 0.2.0 does not know these triggers of `keys require`, and could never drop them.
DROP TRIGGER IF EXISTS pgqueue.encrypted_encryption_value_insert;

DROP TRIGGER IF EXISTS pgqueue.encrypted_encryption_value_update;

DROP TRIGGER IF EXISTS pgqueue.encrypted_schedule_args_update;

DROP TRIGGER IF EXISTS pgqueue.encrypted_signal_payload_update;

DROP TRIGGER IF EXISTS pgqueue.encrypted_note_published_insert;

DROP TRIGGER IF EXISTS pgqueue.encrypted_note_secret_insert;

DROP TRIGGER IF EXISTS pgqueue.encrypted_note_published_update;

DROP TRIGGER IF EXISTS pgqueue.encrypted_note_secret_update;

DROP TRIGGER IF EXISTS pgqueue.encrypted_note_step_insert;

DROP TRIGGER IF EXISTS pgqueue.encrypted_note_step_update;

DROP TRIGGER IF EXISTS pgqueue.encrypted_history_args_insert;

DROP TRIGGER IF EXISTS pgqueue.encrypted_history_output_insert;

DROP TRIGGER IF EXISTS pgqueue.encrypted_history_output_update;

-- == Messages and published values ==

DROP TABLE pgqueue.message;

DELETE FROM pgqueue.note WHERE topic = 'published';

ALTER TABLE pgqueue.note DROP version;

-- == Failure hooks ==

DROP TABLE pgqueue.hooked_kind;

DROP TABLE pgqueue.failure;

-- == Attempts ==

DROP TRIGGER pgqueue.default_attempts;

-- SQLite cannot change a column's default, so a trigger goes on supplying this one.
CREATE TRIGGER pgqueue.default_attempts AFTER INSERT ON pgqueue.job WHEN NEW.max_attempts = 0 BEGIN
    UPDATE pgqueue.job SET max_attempts = 25 WHERE id = NEW.id;
END;

ALTER TABLE pgqueue.job DROP max_attempts_unset;

ALTER TABLE pgqueue.job DROP at_most_once;

ALTER TABLE pgqueue.history DROP max_attempts_unset;

ALTER TABLE pgqueue.job DROP prior_attempts;

ALTER TABLE pgqueue.history DROP prior_attempts;

-- == Pruning ==

ALTER TABLE pgqueue.total DROP spared;

ALTER TABLE pgqueue.total DROP spared_to;

ALTER TABLE pgqueue.total DROP spared_at;

-- == Ids that are never reused ==

DROP TRIGGER pgqueue.guard_ids;

DROP VIEW pgqueue.next_id;

DROP TABLE pgqueue.highest_id;

-- == Which releases may run ==

ALTER TABLE pgqueue.migration DROP oldest_release;

ALTER TABLE pgqueue.worker DROP release;

ALTER TABLE pgqueue.settler_inbox RENAME place TO id;

-- The rest is as migration 2 left it, except that check_json goes on standing in for the job table's
-- JSON checks. To make that table anew would drop the triggers of `keys require`.
UPDATE pgqueue.leader SET id = 2, expires_at = 0;

INSERT INTO pgqueue.rule VALUES ('version', '', '0'), ('completed', '', 'inf'), ('cancelled', '', 'inf');

ALTER TABLE pgqueue.tally ADD version INTEGER;

CREATE VIEW pgqueue.inbox AS SELECT id, job_id, workflow_id, sequence FROM pgqueue.settler_inbox WHERE 1 = 0;

CREATE TRIGGER pgqueue.inbox_post INSTEAD OF INSERT ON pgqueue.inbox BEGIN
    INSERT INTO pgqueue.settler_inbox (job_id, workflow_id, sequence)
    VALUES (NEW.job_id, NEW.workflow_id, NEW.sequence);
END;

CREATE TRIGGER pgqueue.inbox_take INSTEAD OF DELETE ON pgqueue.inbox BEGIN SELECT 1; END;

CREATE TRIGGER pgqueue.guard_rule_insert BEFORE INSERT ON pgqueue.rule BEGIN
    SELECT RAISE(ABORT, 'the tables are newer than this release of pgqueue: upgrade it to do this')
    FROM pgqueue.rule_change WHERE version = (SELECT counter FROM pgqueue.gate WHERE scope = 'rules');
END;

CREATE TRIGGER pgqueue.guard_rule_delete BEFORE DELETE ON pgqueue.rule BEGIN
    SELECT RAISE(ABORT, 'the tables are newer than this release of pgqueue: upgrade it to do this')
    FROM pgqueue.rule_change WHERE version = (SELECT counter FROM pgqueue.gate WHERE scope = 'rules');
END;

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
