-- The names come as rows, since a list cannot carry their line ends.
SELECT topic, name, (SELECT value FROM pgqueue.rule AS rule WHERE rule.topic = wanted.topic AND rule.name = wanted.name)
FROM @rows(wanted, topic text, name text)
