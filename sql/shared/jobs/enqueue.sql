-- name: insert_workflow
INSERT INTO pgqueue.workflow (name, created_at) VALUES (:name, pgqueue.now()) RETURNING id

-- name: lock_workflow
-- Those who add named jobs take turns. It is a write, so that a transaction whose snapshot is too
-- old to show the names fails to serialize.
UPDATE pgqueue.workflow SET name = name WHERE id = :id RETURNING id

-- name: share_workflow
-- Keeps the workflow from being pruned, and holds up nobody else.
SELECT id FROM pgqueue.workflow WHERE id = :id @for(KEY SHARE)

-- name: insert_edges
-- No parent is locked: the caller's transaction may be long, and its snapshot old.
INSERT INTO pgqueue.edge (parent_id, child_id, state)
SELECT parent, child, state
FROM @rows(edge, parent bigint, child bigint, state text)
