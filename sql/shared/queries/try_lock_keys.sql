SELECT key, job_id FROM pgqueue.unique_key WHERE key @in(:keys) @for(UPDATE SKIP LOCKED)
