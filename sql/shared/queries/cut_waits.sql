-- A retry ends a wait for time.
UPDATE pgqueue.note SET state = 'done', ended_at = pgqueue.now()
WHERE job_id @in(:ids) AND topic = 'step' AND sort = 'wait' AND state = 'waiting'
    AND name = (SELECT wait FROM pgqueue.job AS job WHERE id @probe(job_id) AND job.state || '' = 'scheduled' ORDER BY id)
