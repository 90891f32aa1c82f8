-- A job whose list is empty gets a row too, since the highest id tells how far the index has come.
INSERT OR IGNORE INTO pgqueue.tag (tag, id)
SELECT coalesce(value, ''), job.id
FROM (
    SELECT id, tags FROM pgqueue.job WHERE id @in(:ids)
    UNION ALL
    SELECT id, tags FROM pgqueue.history WHERE id @in(:ids)
) AS job
LEFT JOIN json_each(job.tags)
