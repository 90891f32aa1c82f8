SELECT job FROM @rows(item, job bigint)
WHERE (
    SELECT true FROM pgqueue.edge WHERE child_id = job AND state @probe('new')
    ORDER BY state LIMIT 1
)
