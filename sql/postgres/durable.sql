-- name: send_signal
-- It announces itself, as a message does, so that sending takes one round trip.
WITH sent AS (
    INSERT INTO pgqueue.signal (key, payload, tags) VALUES (:key, :payload, :tags)
    ON CONFLICT (key) DO NOTHING
    RETURNING key
)
INSERT INTO pgqueue.settler_inbox (signal) SELECT key FROM sent
RETURNING CASE WHEN :notify THEN pgqueue.announce(' ', 'inbox') END

-- name: send_message
WITH sent AS (
    INSERT INTO pgqueue.message (key, payload, id, tags) VALUES (:key, :payload, :id, :tags)
    ON CONFLICT (key, id) WHERE id IS NOT NULL DO NOTHING
    RETURNING key
)
INSERT INTO pgqueue.settler_inbox (signal) SELECT chr(127) || key FROM sent
RETURNING CASE WHEN :notify THEN pgqueue.announce(' ', 'inbox') END
