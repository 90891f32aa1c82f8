SELECT missing_key, count(*) FROM (
    SELECT missing_key FROM pgqueue.job @index(pgqueue.job_unreadable)
    WHERE unreadable_since IS NOT NULL ORDER BY unreadable_since DESC LIMIT :limit
) AS put_back
WHERE missing_key IS NOT NULL GROUP BY missing_key
