-- Without the gate's row, a transaction with an older snapshot can add no plain digest.
-- If this one has such a snapshot itself, it notes that there may be digests which it cannot see.
WITH added AS (
    INSERT INTO pgqueue.encryption (name, value) VALUES ('secret', :value) ON CONFLICT DO NOTHING
), closed AS (
    DELETE FROM pgqueue.gate WHERE scope = 'digests' AND name = 'plain'
)
SELECT set_config('pgqueue_digests.unseen', 'pgqueue.unique_key', true)
WHERE current_setting('transaction_isolation') <> 'read committed' AND pg_relation_size('pgqueue.unique_key') > 0
