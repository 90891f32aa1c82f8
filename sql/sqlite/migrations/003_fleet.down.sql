-- Release 0.2.0 does not know these triggers of `keys require`, and could never drop them.
DROP TRIGGER IF EXISTS pgqueue.encrypted_encryption_value_insert;

DROP TRIGGER IF EXISTS pgqueue.encrypted_encryption_value_update;

DROP TRIGGER IF EXISTS pgqueue.encrypted_schedule_args_update;

DROP TRIGGER IF EXISTS pgqueue.encrypted_signal_payload_update;

DROP TRIGGER IF EXISTS pgqueue.encrypted_note_step_insert;

DROP TRIGGER IF EXISTS pgqueue.encrypted_note_step_update;

DROP TRIGGER IF EXISTS pgqueue.encrypted_history_args_insert;

DROP TRIGGER IF EXISTS pgqueue.encrypted_history_output_insert;

DROP TRIGGER IF EXISTS pgqueue.encrypted_history_output_update;

ALTER TABLE pgqueue.migration DROP oldest_release;

ALTER TABLE pgqueue.worker DROP release;
