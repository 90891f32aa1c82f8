SELECT queue, kind, grp, count(*) FROM pgqueue.job WHERE state = 'running' AND grp || '' <> ''
GROUP BY queue, kind, grp
