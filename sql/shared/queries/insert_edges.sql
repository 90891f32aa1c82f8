-- No parent is locked: the caller's transaction may be long, and its snapshot old.
INSERT INTO pgqueue.edge (parent_id, child_id, state)
SELECT parent, child, state
FROM @rows(edge, parent bigint, child bigint, state text)
