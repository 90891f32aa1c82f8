-- name: first_signal
SELECT key, payload FROM pgqueue.signal
WHERE key @in(:keys) AND id + 0 = (SELECT min(id + 0) FROM pgqueue.signal WHERE key @in(:keys))

-- name: expire_signals
-- An unfinished job may yet ask for any signal that is younger than itself.
DELETE FROM pgqueue.signal
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.signal AS sent
    WHERE created_at < (
        SELECT min(at) FROM (
            SELECT pgqueue.now() - :keep + 1 AS at
            UNION ALL
            SELECT (SELECT created_at FROM pgqueue.job ORDER BY id LIMIT 1)
        ) AS cut_off
    ) AND (SELECT true FROM pgqueue.signal_wait WHERE key = sent.key ORDER BY key LIMIT 1) IS NULL
    ORDER BY created_at LIMIT :limit @for(UPDATE SKIP LOCKED)
)
RETURNING 1

-- name: overdue_keeper
SELECT id FROM (SELECT id, created_at FROM pgqueue.job ORDER BY id LIMIT 1) AS oldest
WHERE (
    SELECT min(sent.created_at) FROM pgqueue.signal AS sent WHERE sent.created_at >= oldest.created_at
) < pgqueue.now() - :age

-- name: expire_message_ids
DELETE FROM pgqueue.message
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.message WHERE taken_at <= pgqueue.now() - :keep
    ORDER BY taken_at LIMIT :limit @for(UPDATE SKIP LOCKED)
)
RETURNING 1

-- name: signal_waits
-- One snapshot, so that a wait times out only if its signal or message cannot be seen at that moment.
SELECT
    job_id, wanted.key, due_at <= (SELECT pgqueue.now()), sent.id, @bytes(sent.payload),
    CASE WHEN substr(wanted.key, 1, 1) = :mailbox THEN (
        SELECT true FROM pgqueue.message AS message @index(pgqueue.message_mailbox)
        WHERE message.key @probe(substr(wanted.key, 2)) AND taken_at IS NULL ORDER BY message.key, place LIMIT 1
    ) END
FROM pgqueue.signal_wait AS wanted
LEFT JOIN pgqueue.signal AS sent ON sent.key @probe(wanted.key)
WHERE job_id @in(:ids)

-- name: deliver_signals
-- The payload is copied, so that a rerun gets it after the signal has gone.
UPDATE pgqueue.note
SET state = 'done', signal = given.sent, ended_at = (SELECT pgqueue.now()),
    body = (SELECT payload FROM pgqueue.signal WHERE key = given.sent)
FROM @rows(given, job bigint, call text, sent text)
WHERE @join(job_id, given.job) AND topic || '' = 'step' AND name = given.call
    AND (SELECT true FROM pgqueue.signal WHERE key = given.sent)
RETURNING job_id

-- name: time_out_waits
UPDATE pgqueue.note SET state = 'failed', ended_at = (SELECT pgqueue.now())
FROM @rows(given, job bigint, call text)
WHERE @join(job_id, given.job) AND topic || '' = 'step' AND name = given.call
RETURNING job_id

-- name: drop_signal_waits
DELETE FROM pgqueue.signal_wait WHERE job_id @in(:ids)
