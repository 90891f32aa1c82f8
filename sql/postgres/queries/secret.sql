-- With the lowest unique key, and what add_secret has noted for this transaction.
SELECT
    value, (SELECT min(key) FROM pgqueue.unique_key),
    current_setting('pgqueue_digests.unseen', true) IS NOT DISTINCT FROM 'pgqueue.unique_key'
FROM pgqueue.encryption WHERE name = 'secret'
