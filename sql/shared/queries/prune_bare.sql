-- Most jobs leave nothing but their row, and can go without a look at each. That holds below the
-- first id that has a note or an edge.
DELETE FROM pgqueue.history
WHERE @row_id @in_query(
    SELECT place FROM (
        SELECT @row_id AS place, id, finished_at, watched, unique_key, parent_id FROM pgqueue.history
        WHERE state = :state AND queue = :queue AND @kind_after(:after_id)
        ORDER BY kind, id LIMIT :limit
        @for(UPDATE SKIP LOCKED)
    ) AS job
    WHERE finished_at < :before AND NOT watched AND unique_key IS NULL AND parent_id IS NULL AND id < (
        SELECT coalesce(min(id), 9223372036854775807) FROM (
            SELECT (SELECT job_id FROM pgqueue.note WHERE job_id > :after_id ORDER BY job_id LIMIT 1) AS id
            UNION ALL
            SELECT (SELECT parent_id FROM pgqueue.edge WHERE parent_id > :after_id ORDER BY parent_id LIMIT 1)
            UNION ALL
            SELECT (SELECT child_id FROM pgqueue.edge WHERE child_id > :after_id ORDER BY child_id LIMIT 1)
        ) AS entangled
    )
)
RETURNING id
