SELECT id FROM pgqueue.history WHERE id @in(:ids) AND state || '' @in(:states) ORDER BY id @for(UPDATE)
