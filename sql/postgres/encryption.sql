-- name: secret
-- With the lowest unique key, and what add_secret has noted for this transaction.
SELECT
    value, (SELECT min(key) FROM pgqueue.unique_key),
    current_setting('pgqueue_digests.unseen', true) IS NOT DISTINCT FROM 'pgqueue.unique_key'
FROM pgqueue.encryption WHERE name = 'secret'

-- name: lock_unique_keys
-- Waits for the transactions that have added plain digests. Later ones will see the secret.
LOCK pgqueue.unique_key IN SHARE ROW EXCLUSIVE MODE

-- name: add_secret
-- Without the gate's row, a transaction with an older snapshot can add no plain digest.
-- If this one has such a snapshot itself, it notes that there may be digests which it cannot see.
WITH added AS (
    INSERT INTO pgqueue.encryption (name, value) VALUES ('secret', :value) ON CONFLICT DO NOTHING
), closed AS (
    DELETE FROM pgqueue.gate WHERE scope = 'digests' AND name = 'plain'
)
SELECT set_config('pgqueue_digests.unseen', 'pgqueue.unique_key', true)
WHERE current_setting('transaction_isolation') <> 'read committed' AND pg_relation_size('pgqueue.unique_key') > 0

-- name: drop_guard
DROP TRIGGER IF EXISTS {name} ON pgqueue.{table}

-- name: create_guard
CREATE TRIGGER {name} BEFORE {event} ON pgqueue.{table} FOR EACH ROW WHEN ({condition})
EXECUTE FUNCTION pgqueue.refuse_plain('{message}')
