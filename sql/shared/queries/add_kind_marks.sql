INSERT INTO pgqueue.kind_mark (kind, at, expires_at, counts)
SELECT kind, at, expires_at, counts
FROM @rows(given, kind text, at bigint, expires_at bigint, counts text)
WHERE true
ON CONFLICT (kind, at) DO NOTHING
