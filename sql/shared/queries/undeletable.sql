SELECT id, 'recorded' FROM pgqueue.job AS job
WHERE id @in(:ids)
    AND (SELECT true FROM pgqueue.note WHERE job_id = job.id AND topic = 'step' AND sort = 'undo' LIMIT 1)
UNION ALL
SELECT id, CASE WHEN state = 'completed' THEN 'needed' ELSE 'undoing' END FROM pgqueue.history AS job
WHERE id @in(:ids) AND CASE
    WHEN unwinding IN ('undo', 'undoing') THEN true
    WHEN parent_id IS NULL OR state <> 'completed' THEN false
    WHEN (SELECT state = 'completed' FROM pgqueue.history WHERE id @probe(job.parent_id) ORDER BY id) THEN false
    ELSE (
        SELECT state IN ('waiting', 'reopened') FROM pgqueue.note
        WHERE job_id = job.parent_id AND topic = 'step' AND name = job.name
    )
END
