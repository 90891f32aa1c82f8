SELECT value FROM json_each(:tags)
ORDER BY (SELECT count(*) FROM (SELECT 1 FROM pgqueue.tag WHERE tag = value LIMIT :enough)) LIMIT 1
