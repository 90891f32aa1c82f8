-- An earlier job of the sequence has committed late, so this one gives way, unless it has begun a wait.
UPDATE pgqueue.job SET state = 'pending'
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.job WHERE id @in(:ids) AND state <> 'running' AND wait IS NULL
    ORDER BY id @for(UPDATE SKIP LOCKED)
)
RETURNING id
