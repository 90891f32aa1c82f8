-- name: ancestor
SELECT sequence, parent_id FROM pgqueue.job WHERE id = :id
UNION ALL
SELECT sequence, parent_id FROM pgqueue.history WHERE id = :id

-- name: lock_to_spawn
-- Waits for an earlier try that is still committing, whose children cannot be seen yet.
-- Unlike FOR UPDATE, this lock does not wait for the handler's own fences.
SELECT id FROM pgqueue.job WHERE id = :id AND worker_id = :worker AND claim = :claim @for(NO KEY UPDATE)

-- name: live_child
-- Sought backwards, since the index entries of the children that ended come first.
SELECT 1 FROM pgqueue.job @index(pgqueue.job_parent) WHERE parent_id @probe(:id) AND name || '' = :name
ORDER BY parent_id DESC, id DESC LIMIT 1

-- name: output_bytes
SELECT coalesce(sum(@bytes(output)), 0) FROM pgqueue.history WHERE id @in(:ids)

-- name: child_outputs
-- A completed job has an error only if its output could not be stored.
SELECT id, state, output, error IS NOT NULL FROM pgqueue.history WHERE id @in(:ids) ORDER BY id

-- name: lock_call
SELECT name, sort, state, place, body, detail, due_at, signal, began_at
FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND name = :name @for(UPDATE)
