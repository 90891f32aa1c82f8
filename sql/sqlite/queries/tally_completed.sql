INSERT INTO pgqueue.tally (at, state, queue, kind, kept, ended, waited)
SELECT pgqueue.now(), 'completed', queue, kind, count(*) * :keep, count(*), sum((started_at - run_at) / 1000)
FROM pgqueue.job WHERE id @in(:ids) GROUP BY queue, kind
