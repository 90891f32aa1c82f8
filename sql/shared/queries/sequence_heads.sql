-- Each sequence, with the job that keeps it (one that is dead, is being undone, or has begun a wait),
-- its released job and its first pending one.
-- One snapshot, so that a job which is just dying is seen as released or as dead.
-- PostgreSQL rewrites "= false" into a form that the index does not match, hence "<" and ">".
SELECT
    given.sequence,
    coalesce(
        (SELECT id FROM pgqueue.history WHERE sequence = given.sequence AND state = 'dead' ORDER BY sequence, state, id LIMIT 1),
        (
            SELECT id FROM pgqueue.history @index(pgqueue.history_undoing)
            WHERE sequence = given.sequence AND unwinding IN ('undo', 'undoing') LIMIT 1
        ),
        (
            SELECT id FROM pgqueue.job @index(pgqueue.job_waiting_sequence)
            WHERE sequence = given.sequence AND wait IS NOT NULL LIMIT 1
        )
    ),
    (
        SELECT id FROM pgqueue.job WHERE sequence = given.sequence AND (state = 'pending') < true
        ORDER BY state = 'pending', id LIMIT 1
    ),
    (
        SELECT id FROM pgqueue.job WHERE sequence = given.sequence AND (state = 'pending') > false
        ORDER BY state = 'pending', id LIMIT 1
    )
FROM @rows(given, sequence text)
