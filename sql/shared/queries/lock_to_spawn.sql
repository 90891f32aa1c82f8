-- Waits for an earlier try that is still committing, whose children cannot be seen yet.
-- Unlike FOR UPDATE, this lock does not wait for the handler's own fences.
SELECT id FROM pgqueue.job WHERE id = :id AND worker_id = :worker AND claim = :claim @for(NO KEY UPDATE)
