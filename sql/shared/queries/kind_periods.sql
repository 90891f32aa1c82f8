-- Each total, and where it stood when the period began, and the week. A mark is written at a
-- kind's first run in a step, so with none since a time, it has not run since.
SELECT kind, counts,
    (SELECT counts FROM pgqueue.kind_mark WHERE kind = total.kind AND at >= :since ORDER BY at LIMIT 1),
    (SELECT counts FROM pgqueue.kind_mark WHERE kind = total.kind AND at >= :week ORDER BY at LIMIT 1)
FROM pgqueue.kind_total AS total WHERE coalesce(kind = :kind, true)
