-- name: erasures
SELECT job_id FROM pgqueue.cancellation
WHERE erase AND (SELECT state FROM pgqueue.job WHERE id = job_id AND state || '' = 'running') IS NULL
LIMIT :limit

-- name: offspring
-- The children, undos and hooks of these jobs, and the jobs that they have added to their workflows.
SELECT id FROM pgqueue.job WHERE parent_id @in(:ids)
UNION ALL
SELECT id FROM pgqueue.history WHERE parent_id @in(:ids)
UNION ALL
SELECT hook_id FROM pgqueue.failure WHERE job_id @in(:ids)
UNION ALL
SELECT added_id FROM pgqueue.addition WHERE job_id @in(:ids)
LIMIT :limit

-- name: erasures_among
SELECT job_id FROM pgqueue.cancellation WHERE job_id @in(:ids) AND erase

-- name: request_erasures
INSERT INTO pgqueue.cancellation (job_id, erase)
SELECT job, true FROM @rows(marked, job bigint) WHERE true
ON CONFLICT (job_id) DO UPDATE SET erase = true

-- name: drop_erasures
DELETE FROM pgqueue.cancellation
WHERE job_id @in_query(SELECT job_id FROM pgqueue.cancellation WHERE job_id @in(:ids) @for(UPDATE SKIP LOCKED))

-- name: lone_callbacks
-- The callbacks of those workflows that have no other job left.
WITH emptied (id) AS (
    SELECT id FROM pgqueue.workflow AS workflow
    WHERE id @in(:workflows)
        AND (SELECT true FROM pgqueue.job WHERE workflow_id = workflow.id AND awaits IS NULL LIMIT 1) IS NULL
        AND (SELECT true FROM pgqueue.history WHERE workflow_id = workflow.id AND awaits IS NULL LIMIT 1) IS NULL
)
SELECT id FROM pgqueue.job WHERE workflow_id @in_query(SELECT id FROM emptied)
UNION ALL
SELECT id FROM pgqueue.history WHERE workflow_id @in_query(SELECT id FROM emptied)

-- name: try_lock_history
SELECT id FROM pgqueue.history WHERE id @in(:ids) ORDER BY id @for(UPDATE SKIP LOCKED)

-- name: remove_rescues
DELETE FROM pgqueue.rescue WHERE job_id @in(:ids)

-- name: affected_callbacks
-- The pending callbacks of these workflows, and of these dependants' workflows, and whether each
-- waits for any other job.
SELECT
    id, workflow_id,
    (
        SELECT true FROM pgqueue.job AS member
        WHERE member.workflow_id = callback.workflow_id AND member.awaits IS NULL AND NOT (member.id @in(:dependants))
        LIMIT 1
    )
FROM pgqueue.job AS callback
WHERE workflow_id @in_query(
        SELECT id FROM pgqueue.workflow WHERE id @in(:workflows)
        UNION ALL
        SELECT workflow_id FROM pgqueue.job WHERE id @in(:dependants)
    )
    AND name IN ('on_failure', 'on_finish', 'on_success') AND awaits IS NOT NULL AND state || '' = 'pending'
    AND wait IS NULL
