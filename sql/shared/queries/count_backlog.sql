-- From the two indexes: the table keeps the size of its largest backlog, even once it is empty.
SELECT state, queue, kind, count(*), min(run_at) FROM pgqueue.job WHERE state <> 'running'
GROUP BY state, queue, kind
UNION ALL
SELECT state, queue, kind, count(*), min(run_at) FROM pgqueue.job WHERE state = 'running'
GROUP BY state, queue, kind
