SELECT key, payload FROM pgqueue.signal
WHERE key @in(:keys) AND id + 0 = (SELECT min(id + 0) FROM pgqueue.signal WHERE key @in(:keys))
