DELETE FROM pgqueue.unique_key WHERE key @in(:keys)
