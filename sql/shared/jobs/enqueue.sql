-- name: insert_workflow
INSERT INTO pgqueue.workflow (id, name, created_at) VALUES (@next_id(workflow), :name, pgqueue.now()) RETURNING id

-- name: lock_workflow
-- Transactions that add named jobs take turns. The lock is a write, so that a transaction whose
-- snapshot is too old to show the other's names fails to serialize.
UPDATE pgqueue.workflow SET name = name WHERE id = :id RETURNING id

-- name: share_workflow
-- Keeps the workflow from being pruned, and holds up nobody else.
SELECT id FROM pgqueue.workflow WHERE id = :id @for(KEY SHARE)

-- name: insert_edges
-- No parent is locked: the caller's transaction may be long, and its snapshot old.
INSERT INTO pgqueue.edge (parent_id, child_id, state)
SELECT parent, child, state
FROM @rows(edge, parent bigint, child bigint, state text)

-- name: plain_additions
SELECT DISTINCT digest FROM pgqueue.addition WHERE job_id = :id AND digest < 'h'

-- name: hide_additions
UPDATE pgqueue.addition SET digest = hidden FROM @rows(given, plain text, hidden text)
WHERE job_id = :id AND digest @probe(plain)

-- name: additions
SELECT digest, added_id FROM pgqueue.addition WHERE job_id = :id AND digest @in(:digests) AND run <> :run

-- name: record_additions
INSERT INTO pgqueue.addition (job_id, digest, added_id, run)
SELECT CAST(:id AS bigint), digest, added, CAST(:run AS text) FROM @rows(given, digest text, added bigint)
WHERE true
ON CONFLICT (job_id, digest, added_id) DO UPDATE SET run = excluded.run
