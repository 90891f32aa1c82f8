ALTER TABLE pgqueue.job
    ALTER args SET STATISTICS -1, ALTER errors SET STATISTICS -1, ALTER tags SET STATISTICS -1,
    ALTER meta SET STATISTICS -1;

ALTER TABLE pgqueue.history
    ALTER args SET STATISTICS -1, ALTER errors SET STATISTICS -1, ALTER tags SET STATISTICS -1,
    ALTER meta SET STATISTICS -1, ALTER output SET STATISTICS -1, ALTER error SET STATISTICS -1;

ALTER TABLE pgqueue.note ALTER body SET STATISTICS -1, ALTER detail SET STATISTICS -1;

ALTER TABLE pgqueue.signal ALTER payload SET STATISTICS -1, ALTER tags SET STATISTICS -1;

ALTER TABLE pgqueue.schedule ALTER args SET STATISTICS -1, ALTER spec SET STATISTICS -1;

ALTER TABLE pgqueue.action_log ALTER target SET STATISTICS -1, ALTER outcome SET STATISTICS -1;

ALTER TABLE pgqueue.encryption ALTER value SET STATISTICS -1;

ALTER INDEX pgqueue.job_tags ALTER 1 SET STATISTICS -1;

ALTER INDEX pgqueue.history_tags ALTER 1 SET STATISTICS -1;

ALTER INDEX pgqueue.history_failed_tags ALTER 1 SET STATISTICS -1;

ALTER INDEX pgqueue.signal_tags ALTER 1 SET STATISTICS -1;

-- Release 0.2.0 does not know these triggers of `keys require`, and could never drop them.
DROP TRIGGER IF EXISTS encrypted_encryption_value_insert ON pgqueue.encryption;

DROP TRIGGER IF EXISTS encrypted_encryption_value_update ON pgqueue.encryption;

DROP TRIGGER IF EXISTS encrypted_schedule_args_update ON pgqueue.schedule;

DROP TRIGGER IF EXISTS encrypted_signal_payload_update ON pgqueue.signal;

DROP TRIGGER IF EXISTS encrypted_note_step_insert ON pgqueue.note;

DROP TRIGGER IF EXISTS encrypted_note_step_update ON pgqueue.note;

DROP TRIGGER IF EXISTS encrypted_history_args_insert ON pgqueue.history;

DROP TRIGGER IF EXISTS encrypted_history_output_insert ON pgqueue.history;

DROP TRIGGER IF EXISTS encrypted_history_output_update ON pgqueue.history;

ALTER TABLE pgqueue.migration DROP oldest_release;

ALTER TABLE pgqueue.worker DROP release;

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY[
        'history', 'note', 'cancellation', 'unique_key', 'workflow', 'edge', 'addition', 'signal',
        'worker', 'leader', 'worker_order', 'ended_worker', 'rescue', 'rule', 'rule_change', 'gate',
        'rate_start', 'schedule', 'total', 'activity', 'kind_total', 'kind_mark', 'action_log'
    ] LOOP
        EXECUTE 'ALTER TABLE pgqueue.' || name || ' RESET (vacuum_truncate)';
    END LOOP;
END $$;
