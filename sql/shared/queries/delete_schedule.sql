DELETE FROM pgqueue.schedule WHERE name = :name RETURNING next_at IS NULL
