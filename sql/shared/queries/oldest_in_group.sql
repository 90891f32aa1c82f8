SELECT min(run_at) FROM (
    SELECT state, queue, kind, run_at FROM pgqueue.job WHERE grp <> '' AND grp = :group ORDER BY id LIMIT :limit
) AS oldest
WHERE state = 'available' AND queue = coalesce(:queue, queue) AND kind = coalesce(:kind, kind)
