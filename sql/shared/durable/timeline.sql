-- name: current_wait
SELECT wait FROM pgqueue.job WHERE id = :id AND state || '' IN ('pending', 'scheduled') AND coalesce(wait, '') <> ''

-- name: call_records
SELECT
    name, coalesce(sort, 'step'), coalesce(state, 'done'), coalesce(place, 0),
    CASE WHEN @bytes(body) <= :max_bytes THEN body ELSE substr(body, 1, CAST(:header AS integer)) END, @bytes(body), detail, signal, due_at, began_at, ended_at
FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND name @in(:names)

-- name: children_counts
SELECT name, state, count(*), max(id) FROM (
    SELECT name, state, id FROM pgqueue.job WHERE parent_id = :id
    UNION ALL
    SELECT name, state, id FROM pgqueue.history WHERE parent_id = :id
) AS child
WHERE name || '' @in(:names)
GROUP BY name, state
