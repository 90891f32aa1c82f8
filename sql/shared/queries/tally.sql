-- A trigger examines the rows that give no version.
INSERT INTO pgqueue.tally (at, state, queue, kind, kept, ended, waited, version)
SELECT pgqueue.now(), state, queue, kind, kept, ended, waited, 2
FROM @rows(cell,
    state text, queue text, kind text, kept bigint, ended bigint, waited bigint
)
