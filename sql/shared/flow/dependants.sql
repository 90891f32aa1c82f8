-- name: sequence_heads
-- The columns of SequenceHeads. They are read in one snapshot, so that a job which is just dying is
-- seen as released or as dead. A dead child halts nothing, since its parent deals with its failure.
-- PostgreSQL rewrites "= false" into a form that the index does not match, so the comparisons are
-- "<" and ">".
SELECT
    given.sequence,
    (
        SELECT id FROM pgqueue.history AS job WHERE sequence = given.sequence AND state = 'dead' AND (
            parent_id IS NULL
            OR (SELECT sort = 'undo' FROM pgqueue.note WHERE job_id = job.parent_id AND topic = 'step' AND name = job.name)
        )
        ORDER BY sequence, state, id LIMIT 1
    ),
    coalesce(
        (
            SELECT id FROM pgqueue.history @index(pgqueue.history_undoing)
            WHERE sequence = given.sequence AND unwinding IN ('undo', 'undoing') LIMIT 1
        ),
        (
            SELECT id FROM pgqueue.job @index(pgqueue.job_waiting_sequence)
            WHERE sequence = given.sequence AND wait IS NOT NULL LIMIT 1
        )
    ),
    (
        SELECT id FROM pgqueue.job WHERE sequence = given.sequence AND (state = 'pending') < true
        ORDER BY state = 'pending', id LIMIT 1
    ),
    (
        SELECT id FROM pgqueue.job WHERE sequence = given.sequence AND (state = 'pending') > false
        ORDER BY state = 'pending', id LIMIT 1
    )
FROM @rows(given, sequence text)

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
-- The last column tells whether that parent is dead.
SELECT
    job.id, job.state = 'pending' AND job.wait IS NULL, job.sequence, edge.parent_id,
    (SELECT true FROM pgqueue.history WHERE id @probe(edge.parent_id) AND state || '' = 'dead' ORDER BY id)
FROM (
    SELECT id, state, wait, sequence FROM pgqueue.job WHERE workflow_id = :workflow AND awaits IS NULL
    UNION ALL
    SELECT id, state, wait, sequence FROM pgqueue.job WHERE id @in(:others)
) AS job
LEFT JOIN pgqueue.edge AS edge ON edge.child_id @probe(job.id) AND edge.state IN ('new', 'pending')
