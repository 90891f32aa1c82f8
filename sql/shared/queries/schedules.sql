-- Not LIKE, which ignores case on SQLite, nor a range, which depends on the database's collation.
SELECT name, timing, spec, args, jitter, paused, last_run_at, last_job_id, next_at IS NOT NULL
FROM pgqueue.schedule
WHERE name > :after AND substr(name, 1, length(CAST(:prefix AS text))) = :prefix
ORDER BY name LIMIT :limit
