SELECT
    job_id, name, coalesce(sort, 'step'), coalesce(state, 'done'), coalesce(place, 0),
    CASE WHEN @bytes(body) + coalesce(@bytes(detail), 0) <= :max_bytes THEN body END,
    CASE WHEN @bytes(detail) <= :max_bytes THEN detail END, due_at, signal, began_at
FROM pgqueue.note WHERE job_id @in(:ids) AND topic = 'step' ORDER BY job_id LIMIT :limit
