SELECT id FROM pgqueue.history WHERE id @in(:ids) ORDER BY id @for(UPDATE SKIP LOCKED)
