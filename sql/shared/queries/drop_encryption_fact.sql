DELETE FROM pgqueue.encryption WHERE name = :name
