DROP TRIGGER pgqueue.guard_rule_insert;

DROP TRIGGER pgqueue.guard_rule_delete;

DROP TRIGGER pgqueue.guard_tally;

ALTER TABLE pgqueue.tally DROP version;

DROP TRIGGER IF EXISTS pgqueue.encrypted_jobs;

DROP TRIGGER IF EXISTS pgqueue.encrypted_signals;

DROP TRIGGER IF EXISTS pgqueue.encrypted_args;

DROP TRIGGER IF EXISTS pgqueue.encrypted_history;

DROP TRIGGER IF EXISTS pgqueue.encrypted_schedules;

DROP TABLE pgqueue.encryption;

ALTER TABLE pgqueue.job DROP missing_key;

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

DROP INDEX pgqueue.note_late;

ALTER TABLE pgqueue.note DROP sort;

ALTER TABLE pgqueue.note DROP state;

ALTER TABLE pgqueue.note DROP place;

ALTER TABLE pgqueue.note DROP detail;

ALTER TABLE pgqueue.note DROP signal;

ALTER TABLE pgqueue.note DROP due_at;

ALTER TABLE pgqueue.note DROP began_at;

ALTER TABLE pgqueue.note DROP ended_at;

ALTER TABLE pgqueue.history DROP unwinding;

ALTER TABLE pgqueue.job DROP wait;

DROP TABLE pgqueue.rule_change;

DELETE FROM pgqueue.rule WHERE instr(name, char(10)) > 0 OR topic = 'pause' AND value <> '';

DROP INDEX pgqueue.rate_start_bucket;

DROP INDEX pgqueue.job_turn;

DROP INDEX pgqueue.job_lane;

CREATE INDEX pgqueue.job_lane ON pgqueue.job (state, queue, priority, grp, kind, run_at);

DROP VIEW pgqueue.inbox;

CREATE TABLE pgqueue.inbox (id INTEGER PRIMARY KEY, job_id INTEGER, workflow_id INTEGER, sequence TEXT);

INSERT INTO pgqueue.inbox SELECT id, job_id, workflow_id, sequence FROM pgqueue.settler_inbox;

DROP TABLE pgqueue.settler_inbox;

DELETE FROM pgqueue.rule WHERE topic IN ('version', 'completed', 'cancelled', 'dead');

UPDATE pgqueue.rule SET topic = substr(topic, 6) WHERE topic LIKE 'keep %';

UPDATE pgqueue.leader SET id = 1, expires_at = 0;

UPDATE pgqueue.gate SET name = '' WHERE scope = 'rules';

DROP TABLE pgqueue.addition;

ALTER TABLE pgqueue.rate_start DROP recorded_at;

DELETE FROM pgqueue.schedule WHERE next_at IS NOT NULL;

DROP INDEX pgqueue.schedule_due;

DROP INDEX pgqueue.job_timer_kind;

ALTER TABLE pgqueue.schedule DROP gap_until;

ALTER TABLE pgqueue.schedule DROP gap_from;

ALTER TABLE pgqueue.schedule DROP jitter;

ALTER TABLE pgqueue.schedule DROP next_at;

DROP INDEX pgqueue.job_unreadable;

ALTER TABLE pgqueue.job DROP unreadable_since;

ALTER TABLE pgqueue.history DROP snoozes;

ALTER TABLE pgqueue.history DROP parent_id;

ALTER TABLE pgqueue.history DROP expires_at;

ALTER TABLE pgqueue.job DROP snoozes;

ALTER TABLE pgqueue.job DROP parent_id;

DROP INDEX pgqueue.job_expiry;

ALTER TABLE pgqueue.job DROP expires_after;

ALTER TABLE pgqueue.job DROP expires_at;

DROP TABLE pgqueue.kind_mark;

DROP TABLE pgqueue.kind_total;

DROP TABLE pgqueue.timing;

DROP TABLE pgqueue.action_log;

DROP TABLE pgqueue.rescue;

DROP TABLE pgqueue.ended_worker;

DROP TABLE pgqueue.worker_order;

ALTER TABLE pgqueue.unique_key DROP basis;

ALTER TABLE pgqueue.cancellation DROP erase;
