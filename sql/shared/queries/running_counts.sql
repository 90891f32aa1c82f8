SELECT queue, kind, grp, count(*) FROM pgqueue.job
WHERE state = 'running' AND (queue || '' = ANY(:queues) OR kind || '' = ANY(:kinds))
GROUP BY queue, kind, grp
