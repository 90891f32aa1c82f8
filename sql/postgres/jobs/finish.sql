-- name: complete
-- What finish does for a completion, in one statement. It returns the ids only if some were missed.
-- A row that another transaction has touched since its claim is left to finish. Reading xmax tells
-- that for nothing, whereas SKIP LOCKED would write a lock on every row. So is a job to be erased.
WITH done AS (
    DELETE FROM pgqueue.job AS job
    USING json_to_recordset(:rows) AS lot (claim bigint, ids bigint[])
    WHERE job.id = ANY(lot.ids) AND job.worker_id = :worker AND job.claim = lot.claim
        AND (job.xmax = job.xmin OR job.xmax = 0)
        AND job.id <> ALL(ARRAY(SELECT job_id FROM pgqueue.cancellation WHERE erase))
    RETURNING job.*,
        :keep OR watched OR unique_key IS NOT NULL OR parent_id IS NOT NULL OR wait IS NOT NULL AS kept
), archived AS (
    INSERT INTO pgqueue.history (
        id, created_at, run_at, priority, attempt, max_attempts, crashes, watched, state, queue, grp, kind,
    worker_id, claim, started_at, first_due_at, args, tags, meta, errors, unique_key, sequence,
    workflow_id, name, awaits, expires_at, parent_id, snoozes, finished_at, output
    )
    SELECT
        id, created_at, run_at, priority, attempt, max_attempts, 0, watched, 'completed', queue, grp,
        kind, worker_id, claim, started_at, first_due_at, args, tags, meta, errors, unique_key,
        sequence, workflow_id, name, awaits, expires_at, parent_id, snoozes, (SELECT pgqueue.now()),
        CASE WHEN CAST(:outputs AS jsonb) IS NOT NULL THEN CAST(:outputs AS jsonb) ->> id::text END
    FROM done WHERE kept
), counted AS (
    INSERT INTO pgqueue.tally (at, state, queue, kind, kept, ended, waited)
    SELECT
        pgqueue.now(), 'completed', queue, kind, count(*) FILTER (WHERE kept), count(*),
        sum((started_at - run_at) / 1000)
    FROM done GROUP BY queue, kind
    RETURNING ended
), posted AS (
    INSERT INTO pgqueue.settler_inbox (job_id, workflow_id, sequence, durable_id)
    SELECT id, CASE WHEN awaits IS NULL THEN workflow_id END, sequence, NULL FROM done WHERE watched
    UNION ALL
    SELECT NULL, NULL, NULL, parent_id FROM done WHERE parent_id IS NOT NULL GROUP BY parent_id
    RETURNING 1
)
SELECT
    CASE WHEN (SELECT coalesce(sum(ended), 0) FROM counted) < :count
        THEN array_to_json(ARRAY(SELECT id FROM done))::text
    END,
    EXISTS (SELECT FROM posted)
