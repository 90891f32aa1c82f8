-- name: send_signal
WITH sent AS (
    INSERT INTO pgqueue.signal (key, payload, tags) VALUES (:key, :payload, :tags)
    ON CONFLICT (key) DO NOTHING
    RETURNING key
)
INSERT INTO pgqueue.settler_inbox (signal) SELECT key FROM sent
RETURNING 1
