SELECT workflow_id FROM pgqueue.job WHERE id @in(:ids) AND awaits IS NULL ORDER BY id
