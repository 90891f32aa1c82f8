-- An operator's action does wait, for any row but a running job's.
SELECT id FROM pgqueue.job WHERE id @in(:ids) AND state || '' @in(:states) ORDER BY id @for(UPDATE)
