-- A step that version 1 saved has only a name and a body.
SELECT name, coalesce(sort, 'step'), coalesce(state, 'done'), coalesce(place, 0), body, detail, due_at, signal, began_at
FROM pgqueue.note WHERE job_id = :id AND topic = 'step'
