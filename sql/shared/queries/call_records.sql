SELECT
    name, coalesce(sort, 'step'), coalesce(state, 'done'), coalesce(place, 0),
    CASE WHEN @bytes(body) <= :max_bytes THEN body ELSE substr(body, 1, CAST(:header AS integer)) END, @bytes(body), detail, signal, due_at, began_at, ended_at
FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND name @in(:names)
