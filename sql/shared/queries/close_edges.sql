UPDATE pgqueue.edge SET state = :state
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.edge WHERE parent_id @in(:parents) AND state = 'pending'
    ORDER BY parent_id LIMIT :limit @for(UPDATE SKIP LOCKED)
)
RETURNING parent_id, child_id
