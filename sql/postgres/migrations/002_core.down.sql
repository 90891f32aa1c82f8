DROP TABLE pgqueue.rule_change;

DROP VIEW pgqueue.inbox;

ALTER TABLE pgqueue.settler_inbox RENAME TO inbox;

DELETE FROM pgqueue.rule WHERE topic IN ('version', 'completed', 'cancelled', 'dead');

UPDATE pgqueue.rule SET topic = substr(topic, 6) WHERE topic LIKE 'keep %';

UPDATE pgqueue.leader SET id = 1, expires_at = 0;

UPDATE pgqueue.gate SET name = '' WHERE scope = 'rules';

DROP TABLE pgqueue.addition;

DELETE FROM pgqueue.schedule WHERE next_at IS NOT NULL;

ALTER TABLE pgqueue.schedule DROP next_at, DROP jitter, DROP gap_from, DROP gap_until;

DROP INDEX pgqueue.job_timer_kind;

ALTER TABLE pgqueue.history DROP expires_at, DROP parent_id, DROP snoozes;

ALTER TABLE pgqueue.job DROP expires_at, DROP parent_id, DROP snoozes;
