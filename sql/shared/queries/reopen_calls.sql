UPDATE pgqueue.note SET state = 'reopened', ended_at = NULL
WHERE job_id @in(:ids) AND topic = 'step' AND sort IN ('call', 'map') AND state IN ('waiting', 'uncaught')
