-- A dead job stays a dead letter, unless it holds other jobs back.
UPDATE pgqueue.history AS job SET state = 'cancelled', finished_at = pgqueue.now()
WHERE id @in(:ids) AND state || '' = 'dead' AND (
    sequence IS NOT NULL OR workflow_id IS NOT NULL
    OR (SELECT true FROM pgqueue.edge WHERE parent_id = job.id AND state IN ('new', 'pending') LIMIT 1)
)
RETURNING id, queue, kind, CASE WHEN awaits IS NULL THEN workflow_id END, sequence
