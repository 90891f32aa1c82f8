-- A worker that is lost before its lease has run out was released by whoever saw its process exit.
INSERT INTO pgqueue.ended_worker (id, name, info, ending, started_at, ended_at)
SELECT
    id, name, info,
    CASE
        WHEN NOT lost THEN 'stopped'
        WHEN stuck <> '[]' THEN 'stuck'
        WHEN state = 'stopping' THEN 'interrupted'
        WHEN expires_at >= pgqueue.now() THEN 'crashed'
        ELSE 'lost'
    END,
    started_at, pgqueue.now()
FROM pgqueue.worker WHERE id @in(:ids) ORDER BY id
ON CONFLICT (id) DO NOTHING
