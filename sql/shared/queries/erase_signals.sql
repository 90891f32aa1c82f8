DELETE FROM pgqueue.signal WHERE key > :after AND key <= :last AND @has_tags(:tags)
