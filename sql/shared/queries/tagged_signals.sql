SELECT key FROM pgqueue.signal WHERE @has_tags(:tags) LIMIT :limit
