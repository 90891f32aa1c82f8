-- name: count_groups
SELECT grp, count(*), min(run_at) FROM pgqueue.job WHERE state = 'available' AND grp <> ''
GROUP BY grp ORDER BY count(*) DESC, grp LIMIT :limit

-- name: running_in_groups
SELECT queue, kind, grp, count(*) FROM pgqueue.job WHERE state = 'running' AND grp || '' <> ''
GROUP BY queue, kind, grp

-- name: count_group
-- Reads no more than the group's oldest jobs, and tells how many those were.
SELECT count(*), count(*) FILTER (WHERE state = 'available'), min(run_at) FILTER (WHERE state = 'available')
FROM (
    SELECT state, run_at FROM pgqueue.job WHERE grp <> '' AND grp = :group ORDER BY id LIMIT :limit
) AS oldest
