-- Walks a cell in id order, which needs no index on the time: a job that ended before the cut-off
-- was created before it, so the first younger job ends the walk. Spared are jobs that hold a key
-- until deleted, and those of a workflow that may yet run.
-- It gives each id, whether the job is that old, and whether it may go.
SELECT id, created_at < :before, CASE
    WHEN finished_at >= :before THEN false
    WHEN unique_key IS NOT NULL AND (
        SELECT until = 'deleted' AND job_id = job.id FROM pgqueue.unique_key WHERE key = job.unique_key
    ) THEN false
    WHEN workflow_id IS NOT NULL AND coalesce(
        (SELECT true FROM pgqueue.job AS other WHERE other.workflow_id = job.workflow_id LIMIT 1),
        (
            SELECT job.state <> 'dead' FROM pgqueue.history AS other
            WHERE other.workflow_id = job.workflow_id AND other.state = 'dead' LIMIT 1
        )
    ) THEN false
    ELSE true
END
FROM pgqueue.history AS job
WHERE state = :state AND queue = :queue AND @kind_after(:after_id)
ORDER BY kind, id LIMIT :limit
