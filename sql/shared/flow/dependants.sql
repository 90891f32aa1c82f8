-- name: pending_children
SELECT DISTINCT child_id FROM pgqueue.edge
WHERE parent_id @in(:ids) AND state IN ('new', 'pending')
    AND (SELECT true FROM pgqueue.job WHERE id @probe(child_id) ORDER BY id)
LIMIT :limit

-- name: success_callbacks
-- The callbacks that wait for these jobs' workflows to succeed. A completed job has done its part.
SELECT id FROM pgqueue.job
WHERE name = 'on_success' AND awaits IS NOT NULL AND state || '' = 'pending' AND workflow_id IN (
    SELECT workflow_id FROM pgqueue.job WHERE id @in(:ids) AND awaits IS NULL
    UNION
    SELECT workflow_id FROM pgqueue.history
    WHERE id @in(:ids) AND awaits IS NULL AND state || '' <> 'completed'
)
LIMIT :limit

-- name: unfinished_children
-- The live children of live parents. Those of a parent that has ended are its undos, or are being
-- cancelled.
SELECT id FROM pgqueue.job AS child @index(pgqueue.job_parent)
WHERE parent_id IS NOT NULL AND parent_id @in(:ids)
    AND (SELECT true FROM pgqueue.job WHERE id @probe(child.parent_id) ORDER BY id)
LIMIT :limit

-- name: with_undos
SELECT id FROM pgqueue.job AS job
WHERE id @in(:ids)
    AND (SELECT true FROM pgqueue.note WHERE job_id = job.id AND topic = 'step' AND sort = 'undo' LIMIT 1)
ORDER BY id

-- name: idle_workflows
-- The workflows whose live members are all pending, and wait for other jobs rather than for a
-- signal.
SELECT workflow FROM @rows(given, workflow bigint)
WHERE (
    SELECT true FROM pgqueue.job
    WHERE workflow_id = workflow AND awaits IS NULL AND (state || '' <> 'pending' OR coalesce(wait, '') <> '')
    ORDER BY name DESC LIMIT 1
) IS NULL

-- name: members_and_parents
-- A workflow's live members and the jobs in :others, with a row for each parent that one waits for.
-- The last column tells whether that parent is dead, or a dead job blocks the job's sequence.
SELECT
    job.id, job.state = 'pending' AND job.wait IS NULL, job.sequence, edge.parent_id,
    coalesce(
        (SELECT true FROM pgqueue.history WHERE id @probe(edge.parent_id) AND state || '' = 'dead' ORDER BY id),
        (
            SELECT true FROM pgqueue.history WHERE sequence = job.sequence AND state = 'dead'
            ORDER BY sequence, state, id LIMIT 1
        )
    )
FROM (
    SELECT id, state, wait, sequence FROM pgqueue.job WHERE workflow_id = :workflow AND awaits IS NULL
    UNION ALL
    SELECT id, state, wait, sequence FROM pgqueue.job WHERE id @in(:others)
) AS job
LEFT JOIN pgqueue.edge AS edge ON edge.child_id @probe(job.id) AND edge.state IN ('new', 'pending')
