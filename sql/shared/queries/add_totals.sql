INSERT INTO pgqueue.total AS total (state, queue, kind, kept)
SELECT state, queue, kind, kept
FROM @rows(cell, state text, queue text, kind text, kept bigint)
WHERE true
ON CONFLICT (state, queue, kind) DO UPDATE SET kept = total.kept + excluded.kept
