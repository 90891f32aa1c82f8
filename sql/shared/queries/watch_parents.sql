-- The flag is on the parent's own row, so whoever finishes it cannot miss it.
UPDATE pgqueue.job SET watched = true
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.job
    WHERE NOT watched AND id @in_query(
        SELECT parent_id FROM pgqueue.edge WHERE child_id @in(:children) AND state = 'new'
        ORDER BY child_id LIMIT :limit
    )
    ORDER BY id @for(UPDATE SKIP LOCKED)
)
