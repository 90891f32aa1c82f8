-- name: held_back
-- The oldest jobs that wait for other jobs. The first of each sequence stands for the rest of it.
SELECT min(id) FROM (
    SELECT id, sequence, wait FROM pgqueue.job WHERE state <> 'running' AND state = 'pending'
    ORDER BY state, queue, kind LIMIT :examined
) AS job
WHERE wait IS NULL GROUP BY sequence, CASE WHEN sequence IS NULL THEN id END
ORDER BY min(id) LIMIT :limit

-- name: awaiting_turns
SELECT id, sequence FROM pgqueue.job
WHERE id @in(:ids) AND state || '' = 'pending' AND wait IS NULL AND sequence || '' <> '' ORDER BY id

-- name: jobs_ahead
-- Each job, another that it waits for outside its sequence, and whether that one is dead.
-- A job waits for those of its after=.
SELECT child_id, parent_id, (SELECT state = 'dead' FROM pgqueue.history WHERE id @probe(edge.parent_id) ORDER BY id)
FROM pgqueue.edge AS edge WHERE child_id @in(:ids) AND state IN ('new', 'pending')
UNION ALL
-- An undo waits for the first undo that has not ended.
SELECT child_id, (
    SELECT id FROM pgqueue.job @index(pgqueue.job_parent) WHERE parent_id @probe(edge.parent_id)
    ORDER BY parent_id, id LIMIT 1
), false
FROM pgqueue.edge AS edge WHERE child_id @in(:ids) AND state = 'ordered'
UNION ALL
-- A function waits for the children of its call.
SELECT job.id, child.id, false FROM pgqueue.job AS job
JOIN pgqueue.job AS child ON child.parent_id @probe(job.id) AND child.name || '' = job.wait
WHERE job.id @in(:ids) AND job.state || '' = 'pending'
UNION ALL
-- A job that is unwinding waits for its live children and undos.
SELECT job.id, child.id, false FROM pgqueue.history AS job
JOIN pgqueue.job AS child ON child.parent_id @probe(job.id)
WHERE job.id @in(:ids) AND job.unwinding || '' <> ''
UNION ALL
-- It and its next undos also wait for a child that is unwinding, and for a dead undo.
SELECT waiter, child.id, child.unwinding IS NULL FROM (
    SELECT id AS waiter, id AS failed FROM pgqueue.history WHERE id @in(:ids) AND unwinding || '' <> ''
    UNION ALL
    SELECT child_id, parent_id FROM pgqueue.edge WHERE child_id @in(:ids) AND state = 'ordered'
) AS job
JOIN pgqueue.history AS child ON child.parent_id @probe(job.failed) AND child.state IN ('cancelled', 'dead')
WHERE child.unwinding IS NOT NULL OR child.state = 'dead' AND (
    SELECT sort = 'undo' FROM pgqueue.note WHERE job_id = job.failed AND topic = 'step' AND name = child.name
)
UNION ALL
-- A callback waits for the live members of its workflow, and on_success also for the dead ones.
SELECT job.id, member.id, false FROM pgqueue.job AS job
JOIN pgqueue.job AS member ON member.workflow_id @probe(job.workflow_id) AND member.awaits IS NULL
WHERE job.id @in(:ids) AND job.state || '' = 'pending' AND job.wait IS NULL AND job.awaits IS NOT NULL
UNION ALL
SELECT job.id, member.id, true FROM pgqueue.job AS job
JOIN pgqueue.history AS member ON member.workflow_id @probe(job.workflow_id) AND member.state = 'dead' AND member.awaits IS NULL
WHERE job.id @in(:ids) AND job.state || '' = 'pending' AND job.wait IS NULL AND job.awaits = 'success'
LIMIT :limit
