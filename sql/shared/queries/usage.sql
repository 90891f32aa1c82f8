-- One snapshot, so that the counts are those at the gates.
SELECT 'admitted', scope, name, '', counter, 0 FROM pgqueue.gate
UNION ALL
SELECT 'running', queue, kind, grp, count(*), 0 FROM pgqueue.job WHERE state = 'running'
GROUP BY queue, kind, grp
UNION ALL
SELECT 'started', scope, name, grp, sum(jobs), min(expires_at) - pgqueue.now()
FROM pgqueue.rate_start WHERE expires_at > pgqueue.now()
GROUP BY scope, name, grp
