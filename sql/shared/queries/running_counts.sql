SELECT queue, kind, grp, count(*) FROM pgqueue.job
WHERE state = 'running' AND (queue || '' @in(:queues) OR kind || '' @in(:kinds))
GROUP BY queue, kind, grp
