-- A worker is listed for a day, and kept beyond that for the timelines of its jobs.
DELETE FROM pgqueue.ended_worker AS ended
WHERE ended_at < pgqueue.now() - 86400000000
    AND (SELECT true FROM pgqueue.rescue WHERE worker_id = ended.id LIMIT 1) IS NULL
