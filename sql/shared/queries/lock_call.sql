SELECT name, sort, state, place, body, detail, due_at, signal, began_at
FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND name = :name @for(UPDATE)
