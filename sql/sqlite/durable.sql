-- name: send_signal
-- A trigger posts it to the inbox, as it does for other programs.
INSERT INTO pgqueue.signal (key, payload, tags) VALUES (:key, :payload, :tags)
ON CONFLICT (key) DO NOTHING
RETURNING 1

-- name: send_message
INSERT INTO pgqueue.message (key, payload, id, tags) VALUES (:key, :payload, :id, :tags)
ON CONFLICT (key, id) WHERE id IS NOT NULL DO NOTHING
RETURNING 1
