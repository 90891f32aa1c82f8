-- Those of the jobs that a child waits for: each one's state (NULL if it was deleted), and whether
-- several do. One snapshot, so that a job which is just moving between the tables is seen in one.
SELECT
    job,
    coalesce(
        (SELECT state FROM pgqueue.history WHERE id @probe(job) ORDER BY id),
        (SELECT state FROM pgqueue.job WHERE id @probe(job) ORDER BY id)
    ),
    children > 1
FROM (
    SELECT job, (
        SELECT count(*) FROM (
            SELECT 1 FROM pgqueue.edge WHERE parent_id = job AND state @probe('pending')
            ORDER BY state LIMIT 2
        ) AS edge
    ) AS children
    FROM @rows(item, job bigint)
    LIMIT :limit OFFSET 0  -- or the count would be made twice
) AS parent
WHERE children > 0
