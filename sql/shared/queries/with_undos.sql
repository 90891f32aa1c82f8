SELECT id FROM pgqueue.job AS job
WHERE id @in(:ids)
    AND (SELECT true FROM pgqueue.note WHERE job_id = job.id AND topic = 'step' AND sort = 'undo' LIMIT 1)
ORDER BY id
