SELECT id, state, unwinding FROM pgqueue.history WHERE id @in(:ids) AND coalesce(unwinding, '') <> ''
ORDER BY id @for(UPDATE SKIP LOCKED)
