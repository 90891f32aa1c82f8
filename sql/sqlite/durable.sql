-- name: send_signal
-- A trigger posts it to the inbox, as it does for other programs.
INSERT INTO pgqueue.signal (key, payload, tags) VALUES (:key, :payload, :tags)
ON CONFLICT (key) DO NOTHING
RETURNING 1
