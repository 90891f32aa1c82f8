-- The names come as rows, since a list cannot carry their line ends.
SELECT name, value FROM pgqueue.rule
WHERE topic = 'pause' AND name @in_query(SELECT hold FROM @rows(wanted, hold text))
