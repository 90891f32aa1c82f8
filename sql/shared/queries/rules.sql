-- One snapshot, so that the rules are those of the version, which is the row with no topic.
SELECT '', '', CAST(counter AS text) FROM pgqueue.gate WHERE scope = 'rules' AND name = '2'
UNION ALL
SELECT topic, name, value FROM pgqueue.rule
