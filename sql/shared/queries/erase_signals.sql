DELETE FROM pgqueue.signal WHERE key @in(:keys) AND @has_tags(:tags)
