INSERT INTO pgqueue.kind_total AS total (kind, latest)
SELECT kind, 0 FROM @rows(given, kind text)
WHERE true
ON CONFLICT (kind) DO UPDATE SET latest = total.latest
RETURNING kind, latest, counts
