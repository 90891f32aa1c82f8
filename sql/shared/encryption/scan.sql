-- name: count_plain_digests
SELECT (SELECT count(*) FROM pgqueue.unique_key WHERE key < 'h')
    + (SELECT count(*) FROM pgqueue.addition WHERE digest < 'h')
