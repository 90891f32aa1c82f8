-- Reads no more than the group's oldest jobs, and tells how many those were.
SELECT count(*), count(*) FILTER (WHERE state = 'available'), min(run_at) FILTER (WHERE state = 'available')
FROM (
    SELECT state, run_at FROM pgqueue.job WHERE grp <> '' AND grp = :group ORDER BY id LIMIT :limit
) AS oldest
