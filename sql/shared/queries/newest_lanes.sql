-- Where the latest jobs have gone, for a worker that has too many lanes to look through them all.
SELECT queue, priority, grp, kind, min(run_at)
FROM (SELECT state, queue, priority, grp, kind, run_at FROM pgqueue.job ORDER BY id DESC LIMIT :limit) AS job
WHERE state = 'available'
GROUP BY queue, priority, grp, kind
