-- The first jobs of each queue. They come as JSON, since only a scalar subquery can have a limit
-- for each queue and still read nothing but the index.
SELECT :state, given.value, json_extract(job.value, '$[0]') AS kind, count(*), min(json_extract(job.value, '$[1]'))
FROM json_each(:queues) AS given, json_each((
    SELECT json_group_array(json_array(kind, run_at)) FROM (
        SELECT kind, run_at FROM pgqueue.job
        WHERE state <> 'running' AND state = :state AND queue = given.value LIMIT :limit
    )
)) AS job
GROUP BY given.value, kind
