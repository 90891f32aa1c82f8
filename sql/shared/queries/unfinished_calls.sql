SELECT job_id, name, sort FROM pgqueue.note
WHERE job_id @in(:ids) AND topic = 'step' AND (sort = 'undo' OR state IN ('waiting', 'reopened', 'uncaught'))
