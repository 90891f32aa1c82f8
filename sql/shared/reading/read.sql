-- name: records
-- One snapshot, so that a job which is just moving between the tables is seen in one.
-- A value that is too large stays unread, and comes as its start and its size.
SELECT
    id, state, attempt, max_attempts, crashes, errors, grp,
    workflow_id, worker_id, created_at, coalesce(first_due_at, run_at), run_at, started_at,
    CAST(NULL AS bigint), CASE WHEN @bytes(args) <= :max_bytes THEN args ELSE substr(args, 1, CAST(:header AS integer)) END, @bytes(args),
    NULL, CAST(NULL AS integer), (SELECT true FROM pgqueue.cancellation WHERE job_id = id) IS NOT NULL,
    expires_at, snoozes, unreadable_since IS NOT NULL, false, @options
FROM pgqueue.job WHERE id @in(:ids)
UNION ALL
SELECT
    id, state, attempt, max_attempts, crashes, errors, grp,
    workflow_id, worker_id, created_at, coalesce(first_due_at, run_at), run_at, started_at,
    finished_at, CASE WHEN @bytes(args) <= :max_bytes THEN args ELSE substr(args, 1, CAST(:header AS integer)) END, @bytes(args),
    CASE WHEN @bytes(output) <= :max_bytes THEN output ELSE substr(output, 1, CAST(:header AS integer)) END, @bytes(output), false,
    expires_at, snoozes, false, state = 'completed' AND error IS NOT NULL, @options
FROM pgqueue.history WHERE id @in(:ids)

-- name: notes
SELECT
    job_id, topic, name,
    CASE WHEN state = 'unstorable' THEN NULL WHEN topic IN ('progress', 'log') OR @bytes(body) <= :max_bytes THEN body ELSE substr(body, 1, CAST(:header AS integer)) END, @bytes(body)
FROM pgqueue.note WHERE job_id @in(:ids) AND coalesce(sort, 'step') IN ('step', 'published')
ORDER BY job_id, coalesce(place, 0), name

-- name: published
SELECT name, body FROM pgqueue.note WHERE job_id = :id AND topic = 'published' ORDER BY name

-- name: parents
SELECT child_id, parent_id FROM pgqueue.edge WHERE child_id @in(:ids)

-- name: now
SELECT pgqueue.now()

-- name: states
-- One snapshot, so that a job which is just moving between the tables is seen in one.
-- The order picks the primary key over another index that merely contains the id.
SELECT id, state, queue FROM pgqueue.job WHERE id @in(:ids)
UNION ALL
SELECT * FROM (SELECT id, state, queue FROM pgqueue.history WHERE id @in(:ids) ORDER BY id) AS ended

-- name: workflows
-- The state is worked out as `WorkflowRecord.state` does it.
SELECT id, name, created_at FROM pgqueue.workflow AS workflow
WHERE id < :before_id
    AND (:name = '' OR replace(@lower(name), @lower(CAST(:name AS text)), '') <> @lower(name))
    AND (:state = '' OR :state = coalesce(
        (SELECT 'dead' FROM pgqueue.history WHERE workflow_id = workflow.id AND state = 'dead' ORDER BY name LIMIT 1),
        (SELECT 'running' FROM pgqueue.job WHERE workflow_id = workflow.id ORDER BY name LIMIT 1),
        (
            SELECT 'cancelled' FROM pgqueue.history
            WHERE workflow_id = workflow.id AND state = 'cancelled' AND coalesce(awaits, '') <> 'failure'
            ORDER BY name LIMIT 1
        ),
        'completed'
    ))
ORDER BY id DESC LIMIT :limit

-- name: workflow_counts
SELECT workflow_id, state, awaits, count(*)
FROM (
    SELECT workflow_id, state, awaits FROM pgqueue.job WHERE workflow_id @in(:ids)
    UNION ALL
    SELECT workflow_id, state, awaits FROM pgqueue.history WHERE workflow_id @in(:ids)
) AS job
GROUP BY workflow_id, state, awaits

-- name: workflow_jobs
SELECT name, id FROM pgqueue.job WHERE workflow_id = :workflow AND name @in(:names)
UNION ALL
SELECT name, id FROM pgqueue.history
WHERE workflow_id = :workflow AND state IN ('completed', 'cancelled', 'dead') AND name @in(:names)

-- name: parent_outputs
SELECT id, name, output, error IS NOT NULL FROM pgqueue.history
WHERE id @in_query(SELECT parent_id FROM pgqueue.edge WHERE child_id = :id) AND state || '' = 'completed'
UNION ALL
SELECT id, name, output, error IS NOT NULL FROM pgqueue.history
WHERE workflow_id = (SELECT workflow_id FROM pgqueue.job WHERE id = :id AND awaits IS NOT NULL)
    AND state || '' = 'completed' AND awaits IS NULL
ORDER BY id
