-- As fence, for the worker's own threads, which never wait for a job's row.
SELECT id FROM pgqueue.job WHERE id @in(:ids) ORDER BY id @for(KEY SHARE SKIP LOCKED)
