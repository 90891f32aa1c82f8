SELECT job_id, place, name, detail, body FROM pgqueue.note WHERE job_id @in(:ids) AND topic = 'step' AND sort = 'undo'
