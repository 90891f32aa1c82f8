-- SQLite seeks a row value inclusively and then filters. Naming run_at too makes it skip the lane.
SELECT priority, grp, kind FROM pgqueue.job
WHERE state = 'available' AND queue = :queue
    AND (priority, grp, kind, run_at) < (:priority, :group, :kind, -9223372036854775807)
ORDER BY priority DESC, grp DESC, kind DESC LIMIT 1
