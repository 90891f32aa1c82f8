-- Why a job is still pending: an edge that can never be satisfied, or one that is not yet.
-- The second is sought backwards, since the index entries of the parents that ended come first.
SELECT
    id, sequence, CASE WHEN awaits IS NOT NULL THEN workflow_id END,
    (
        SELECT state || ' ' || parent_id FROM pgqueue.edge WHERE child_id = id AND state < 'new'
        ORDER BY state LIMIT 1
    ),
    (SELECT true FROM pgqueue.edge WHERE child_id = id AND state < 'satisfied' ORDER BY state DESC LIMIT 1)
FROM pgqueue.job WHERE id @in(:ids) AND state || '' = 'pending' AND wait IS NULL ORDER BY id
