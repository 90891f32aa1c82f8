-- As on PostgreSQL, but from the start of each lane: SQLite keeps no dead entries to skip.
-- A LIMIT cannot depend on the row, so each lane is read as deep as the deepest.
WITH take (n, queue, kind, priority, grp, jobs) AS MATERIALIZED (
    SELECT
        key, json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]'),
        json_extract(value, '$[3]'), json_extract(value, '$[6]')
    FROM json_each(:takes)
)
SELECT job.run_at, job.id, n
FROM take CROSS JOIN json_each(CASE WHEN take.kind = '' THEN (
    SELECT json_group_array(id) FROM (
        SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_turn
        WHERE state = 'available' AND queue = take.queue AND priority = take.priority AND grp = take.grp
            AND kind IN (SELECT key FROM json_each(:kinds))
        ORDER BY run_at, id LIMIT :deepest
    )
) ELSE (
    SELECT json_group_array(id) FROM (
        SELECT id FROM pgqueue.job INDEXED BY pgqueue.job_lane
        WHERE state = 'available' AND queue = take.queue AND kind = take.kind
            AND priority = take.priority AND grp = take.grp
        ORDER BY run_at, id LIMIT :deepest
    )
) END) AS first
CROSS JOIN pgqueue.job AS job ON job.id = first.value
WHERE first.key < take.jobs
