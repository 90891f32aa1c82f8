INSERT INTO pgqueue.encryption (name) VALUES (:name) ON CONFLICT DO NOTHING
