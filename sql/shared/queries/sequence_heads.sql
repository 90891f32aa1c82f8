-- Each sequence, with its dead job, its released job and its first pending one.
-- One snapshot, so that a job which is just dying is seen as released or as dead.
-- PostgreSQL rewrites "= false" into a form that the index does not match, hence "<" and ">".
SELECT
    given.sequence,
    (SELECT id FROM pgqueue.history WHERE sequence = given.sequence AND state = 'dead' ORDER BY sequence, state, id LIMIT 1),
    (
        SELECT id FROM pgqueue.job WHERE sequence = given.sequence AND (state = 'pending') < true
        ORDER BY state = 'pending', id LIMIT 1
    ),
    (
        SELECT id FROM pgqueue.job WHERE sequence = given.sequence AND (state = 'pending') > false
        ORDER BY state = 'pending', id LIMIT 1
    )
FROM @rows(given, sequence text)
