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
-- Those of a parent that has ended are its undos, or are being cancelled already.
SELECT id FROM pgqueue.job AS child @index(pgqueue.job_parent)
WHERE parent_id IS NOT NULL AND parent_id @in(:ids)
    AND (SELECT true FROM pgqueue.job WHERE id @probe(child.parent_id) ORDER BY id)
LIMIT :limit

-- name: with_undos
SELECT id FROM pgqueue.job AS job
WHERE id @in(:ids)
    AND (SELECT true FROM pgqueue.note WHERE job_id = job.id AND topic = 'step' AND sort = 'undo' LIMIT 1)
ORDER BY id
