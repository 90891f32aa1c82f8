INSERT INTO pgqueue.timing (at, body) VALUES (pgqueue.now(), :body)
