-- As on PostgreSQL.
WITH RECURSIVE queues (name, first) AS (
    SELECT (
        SELECT max(queue) FROM pgqueue.job
        WHERE state = 'available' AND queue >= json_extract(value, '$.first') AND queue < json_extract(value, '$.below')
    ), json_extract(value, '$.first')
    FROM json_each(:rows)
    UNION ALL
    SELECT (SELECT max(queue) FROM pgqueue.job WHERE state = 'available' AND queue >= first AND queue < queues.name), first
    FROM queues WHERE name IS NOT NULL
), kinds (queue, first, kind) AS (
    SELECT page.name, first, (SELECT max(kind) FROM pgqueue.job WHERE state = 'available' AND queue = page.name)
    FROM (SELECT * FROM queues WHERE name IS NOT NULL LIMIT :limit) AS page
    UNION ALL
    SELECT queue, first, (
        SELECT max(kind) FROM pgqueue.job WHERE state = 'available' AND queue = kinds.queue AND kind < kinds.kind
    )
    FROM kinds WHERE kind IS NOT NULL
)
SELECT
    first, queue, kind,
    (SELECT max(priority) FROM pgqueue.job WHERE state = 'available' AND queue = kinds.queue AND kind = kinds.kind),
    CASE WHEN kind IN (SELECT key FROM json_each(:kinds)) THEN 0 ELSE (
        SELECT count(*) FROM (
            SELECT 1 FROM pgqueue.job WHERE state = 'available' AND queue = kinds.queue AND kind = kinds.kind LIMIT :few
        )
    ) END
FROM kinds WHERE kind IS NOT NULL
