-- Only named calls have a place. The index has those past the hundredth, so short jobs pay nothing.
SELECT name, sort, state, place, body, detail, due_at, signal, began_at
FROM pgqueue.note @index(pgqueue.note_late) WHERE job_id = :id AND place > 100 AND place >= :place
ORDER BY place
