INSERT INTO pgqueue.tally (at, state, queue, kind, kept, ended, waited)
SELECT pgqueue.now(), state, queue, kind, kept, ended, waited
FROM @rows(cell,
    state text, queue text, kind text, kept bigint, ended bigint, waited bigint
)
