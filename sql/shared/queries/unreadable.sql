SELECT id, kind, errors FROM pgqueue.job @index(pgqueue.job_unreadable)
WHERE unreadable_since IS NOT NULL ORDER BY unreadable_since LIMIT :limit
