SELECT name, state, count(*), max(id) FROM (
    SELECT name, state, id FROM pgqueue.job WHERE parent_id = :id
    UNION ALL
    SELECT name, state, id FROM pgqueue.history WHERE parent_id = :id
) AS child
WHERE name || '' @in(:names)
GROUP BY name, state
