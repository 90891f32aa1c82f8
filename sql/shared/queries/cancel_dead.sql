-- A dead job stays a dead letter, unless it holds other jobs back.
UPDATE pgqueue.history AS job SET state = 'cancelled', finished_at = pgqueue.now()
WHERE id @in(:ids) AND state || '' = 'dead' AND (
    sequence IS NOT NULL OR workflow_id IS NOT NULL OR unwinding IN ('call', 'map')
    OR (SELECT sort = 'undo' FROM pgqueue.note AS note WHERE job_id = job.parent_id AND topic = 'step' AND note.name = job.name)
    OR (SELECT true FROM pgqueue.edge WHERE parent_id = job.id AND state IN ('new', 'pending') LIMIT 1)
)
RETURNING id, queue, kind, CASE WHEN awaits IS NULL THEN workflow_id END, sequence, parent_id, unwinding
