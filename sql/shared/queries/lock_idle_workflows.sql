-- A workflow whose row is locked is being extended.
SELECT id FROM pgqueue.workflow WHERE id @in(:ids) @for(UPDATE SKIP LOCKED)
