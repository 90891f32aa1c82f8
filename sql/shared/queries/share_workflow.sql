-- Keeps the workflow from being pruned, and holds up nobody else.
SELECT id FROM pgqueue.workflow WHERE id = :id @for(KEY SHARE)
