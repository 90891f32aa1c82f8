SELECT key FROM pgqueue.unique_key WHERE key @in(:keys) ORDER BY key @for(UPDATE)
