-- A workflow whose row is locked is being extended.
SELECT id FROM pgqueue.workflow WHERE id = ANY(:ids) FOR UPDATE SKIP LOCKED
