SELECT state, queue, kind, CAST(sum(kept) AS bigint)
FROM (
    SELECT state, queue, kind, kept FROM pgqueue.total
    UNION ALL
    SELECT state, queue, kind, kept FROM pgqueue.tally
) AS cell
WHERE (:any_queue OR queue @in(:queues)) AND (:any_kind OR kind @in(:kinds))
GROUP BY state, queue, kind HAVING sum(kept) > 0
