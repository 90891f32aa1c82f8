SELECT id, wait FROM pgqueue.job
WHERE id @in(:ids) AND state || '' = 'pending' AND coalesce(wait, '') <> ''
ORDER BY id @for(UPDATE SKIP LOCKED)
