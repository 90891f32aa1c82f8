-- Of the last day. Clean stops must not crowd out the failures.
SELECT id FROM pgqueue.ended_worker WHERE ended_at > pgqueue.now() - 86400000000
ORDER BY ending IN ('stopped', 'interrupted'), ended_at DESC LIMIT :limit
