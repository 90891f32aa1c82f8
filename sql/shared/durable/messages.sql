-- name: next_message
-- One snapshot, so that a message which this call is just taking is seen in one place or the other.
SELECT false, place, id, tags, payload FROM (
    SELECT place, id, tags, payload FROM pgqueue.message @index(pgqueue.message_mailbox)
    WHERE key @probe(:key) AND taken_at IS NULL ORDER BY key, place LIMIT 1
) AS oldest
UNION ALL
SELECT true, NULL, NULL, NULL, NULL FROM pgqueue.note
WHERE job_id = :job AND topic = 'step' AND name = :name AND state = 'done'

-- name: call
SELECT name, sort, state, place, body, detail, due_at, signal, began_at
FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND name = :name

-- name: receivers
-- For each mailbox: a job that waits for it, how many do, and how many messages it has for them.
SELECT
    waited,
    (SELECT job_id FROM pgqueue.signal_wait WHERE key = waited ORDER BY key LIMIT 1),
    (SELECT count(*) FROM (SELECT 1 FROM pgqueue.signal_wait WHERE key = waited ORDER BY key LIMIT 2) AS jobs),
    CASE WHEN (SELECT true FROM pgqueue.signal_wait WHERE key = waited ORDER BY key LIMIT 1) THEN (
        SELECT count(*) FROM (
            SELECT 1 FROM pgqueue.message @index(pgqueue.message_mailbox)
            WHERE key @probe(mailbox) AND taken_at IS NULL ORDER BY key, place LIMIT :limit
        ) AS messages
    ) END
FROM @rows(given, waited text, mailbox text)

-- name: lock_oldest_messages
SELECT key, place, id, tags, @bytes(payload) FROM pgqueue.message
WHERE coalesce(taken_at, 0) = 0 AND place @in_query(
    SELECT (
        SELECT place FROM pgqueue.message @index(pgqueue.message_mailbox)
        WHERE key @probe(mailbox) AND taken_at IS NULL ORDER BY key, place LIMIT 1
    )
    FROM @rows(given, mailbox text)
)
ORDER BY place @for(UPDATE SKIP LOCKED)

-- name: deliver_messages
UPDATE pgqueue.note
SET state = 'done', detail = given.envelope, ended_at = (SELECT pgqueue.now()),
    (signal, body) = (SELECT key, payload FROM pgqueue.message AS sent WHERE sent.place = given.message)
FROM @rows(given, job bigint, call text, message bigint, envelope text)
WHERE @join(job_id, given.job) AND topic || '' = 'step' AND name = given.call

-- name: remove_messages
DELETE FROM pgqueue.message WHERE place @in(:places) RETURNING 1

-- name: mark_messages_taken
UPDATE pgqueue.message SET payload = NULL, taken_at = pgqueue.now()
WHERE place @in(:places) AND coalesce(taken_at, 0) = 0
RETURNING 1

-- name: taken_messages
SELECT name, detail FROM pgqueue.note
WHERE job_id = :id AND topic = 'step' AND name @in(:names) AND sort = 'message' AND state = 'done'

-- name: put_back_messages
-- It comes back without its id, which the row that it left still holds.
INSERT INTO pgqueue.message (place, key, tags, payload)
SELECT front, mailbox, own_tags, (
    SELECT body FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND name = given.call
)
FROM @rows(given, call text, front bigint, mailbox text, own_tags text)

-- name: messages
SELECT
    id, CASE WHEN @bytes(payload) <= :max_bytes THEN payload ELSE substr(payload, 1, CAST(:header AS integer)) END,
    @bytes(payload), tags, created_at
FROM pgqueue.message @index(pgqueue.message_mailbox)
WHERE key @probe(:key) AND taken_at IS NULL ORDER BY key, place LIMIT :limit

-- name: old_mailboxes
SELECT key, count(*) FROM (
    SELECT key, created_at FROM pgqueue.message @index(pgqueue.message_mailbox) WHERE taken_at IS NULL LIMIT :limit
) AS untaken
WHERE created_at <= pgqueue.now() - :age GROUP BY key ORDER BY min(created_at), key

-- name: erase_mailbox
DELETE FROM pgqueue.message WHERE key = :key AND taken_at IS NULL RETURNING 1
