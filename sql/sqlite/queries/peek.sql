-- Two seeks, since SQLite cannot seek on a row value that ends in the rowid.
SELECT run_at, id FROM pgqueue.job
WHERE state = 'available' AND queue = :queue AND priority = :priority AND grp = :group AND kind = :kind
    AND run_at = :run_at AND id >= :id
UNION ALL
SELECT run_at, id FROM pgqueue.job
WHERE state = 'available' AND queue = :queue AND priority = :priority AND grp = :group AND kind = :kind
    AND run_at > :run_at
ORDER BY run_at, id LIMIT :jobs
