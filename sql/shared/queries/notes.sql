SELECT
    job_id, topic, name,
    CASE WHEN topic <> 'step' OR @bytes(body) <= :max_bytes THEN body ELSE substr(body, 1, CAST(:header AS integer)) END, @bytes(body)
FROM pgqueue.note WHERE job_id @in(:ids) AND coalesce(sort, 'step') = 'step'
ORDER BY job_id, coalesce(place, 0), name
