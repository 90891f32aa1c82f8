-- One snapshot, so that the rules are those of the version.
SELECT 'version', '', CAST(counter AS text) FROM pgqueue.gate WHERE scope = 'rules' AND name = '2'
UNION ALL
SELECT topic, name, value FROM pgqueue.rule WHERE topic <> 'version'
