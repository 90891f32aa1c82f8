-- A job that ended just as it was purged is about to be erased, and must start no undo.
SELECT id, state, unwinding FROM pgqueue.history WHERE id @in(:ids) AND coalesce(unwinding, '') <> ''
    AND (SELECT erase FROM pgqueue.cancellation WHERE job_id = id) IS NULL
ORDER BY id @for(UPDATE SKIP LOCKED)
