-- The rules that changed after a version, as they are now. One that was dropped has no value.
SELECT version, topic, name, (SELECT value FROM pgqueue.rule AS rule WHERE rule.topic = change.topic AND rule.name = change.name)
FROM pgqueue.rule_change AS change WHERE version > :version
UNION ALL
SELECT counter, NULL, NULL, NULL FROM pgqueue.gate WHERE scope = 'rules' AND name = '2'
