SELECT id, kind, errors FROM pgqueue.job @index(pgqueue.job_unreadable)
WHERE unreadable_since IS NOT NULL AND missing_key IS NULL ORDER BY unreadable_since LIMIT :limit
