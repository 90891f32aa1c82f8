-- Waits for the transactions that have added plain digests. Later ones will see the secret.
LOCK pgqueue.unique_key IN SHARE ROW EXCLUSIVE MODE
