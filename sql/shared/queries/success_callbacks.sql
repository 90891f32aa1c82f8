-- The callbacks that wait for these jobs' workflows to succeed. A completed job has done its part.
SELECT id FROM pgqueue.job
WHERE name = 'on_success' AND awaits IS NOT NULL AND state || '' = 'pending' AND workflow_id IN (
    SELECT workflow_id FROM pgqueue.job WHERE id @in(:ids) AND awaits IS NULL
    UNION
    SELECT workflow_id FROM pgqueue.history
    WHERE id @in(:ids) AND awaits IS NULL AND state || '' <> 'completed'
)
LIMIT :limit
