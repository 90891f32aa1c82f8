-- name: ancestor
SELECT sequence, parent_id FROM pgqueue.job WHERE id = :id
UNION ALL
SELECT sequence, parent_id FROM pgqueue.history WHERE id = :id

-- name: lock_to_spawn
-- Waits for an earlier try that is still committing, whose children cannot be seen yet.
-- Unlike FOR UPDATE, this lock does not wait for the handler's own fences.
SELECT id FROM pgqueue.job WHERE id = :id AND worker_id = :worker AND claim = :claim @for(NO KEY UPDATE)

-- name: child_outputs
-- Each row begins with the size of all the outputs, which is null while a child is live. Then, or if
-- they are too large, there is one row and no child. A completed job has an error only if its output
-- could not be stored. Live children are sought backwards, since the index entries of those that
-- ended come first.
SELECT size, id, state, output, error IS NOT NULL FROM (
    SELECT CASE WHEN (
        SELECT true FROM pgqueue.job @index(pgqueue.job_parent) WHERE parent_id @probe(:id) AND name || '' = :name
        ORDER BY parent_id DESC, id DESC LIMIT 1
    ) IS NULL THEN (SELECT coalesce(sum(@bytes(output)), 0) FROM pgqueue.history WHERE id @in(:ids)) END AS size
    LIMIT 1 OFFSET 0  -- or the sum would be made for each row
) AS total
LEFT JOIN pgqueue.history ON size <= :max_bytes AND id @in(:ids)

-- name: lock_call
-- It fences the job first, and gives no row to a run that has lost it.
SELECT name, sort, state, place, body, detail, due_at, signal, began_at
FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND name = :name
    AND (SELECT true FROM pgqueue.job WHERE id = :id AND worker_id = :worker AND claim = :claim @for(KEY SHARE))
@for(UPDATE)
