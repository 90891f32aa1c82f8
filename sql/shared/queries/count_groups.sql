SELECT grp, count(*), min(run_at) FROM pgqueue.job WHERE state = 'available' AND grp <> ''
GROUP BY grp ORDER BY count(*) DESC, grp LIMIT :limit
