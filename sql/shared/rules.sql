-- name: retentions
SELECT topic, name, value FROM pgqueue.rule WHERE topic IN ('keep completed', 'keep cancelled', 'keep dead', 'keep signals')

-- name: rules_among
-- The names come as rows, since a list cannot carry their line ends.
SELECT topic, name, (SELECT value FROM pgqueue.rule AS rule WHERE rule.topic = wanted.topic AND rule.name = wanted.name)
FROM @rows(wanted, topic text, name text)

-- name: rule_changes
-- The rules that changed after a version, as they are now. One that was dropped has no value.
SELECT version, topic, name, (SELECT value FROM pgqueue.rule AS rule WHERE rule.topic = change.topic AND rule.name = change.name)
FROM pgqueue.rule_change AS change WHERE version > :version
UNION ALL
SELECT counter, NULL, NULL, NULL FROM pgqueue.gate WHERE scope = 'rules' AND name = '2'

-- name: rules
-- One snapshot, so that the rules are those of the version, which is the row with no topic.
SELECT '', '', CAST(counter AS text) FROM pgqueue.gate WHERE scope = 'rules' AND name = '2'
UNION ALL
SELECT topic, name, value FROM pgqueue.rule

-- name: raise_rules_version
UPDATE pgqueue.gate SET counter = counter + :by WHERE scope = 'rules' AND name = '2' RETURNING counter

-- name: drop_rule
DELETE FROM pgqueue.rule WHERE topic = :topic AND name = :name

-- name: set_rule
INSERT INTO pgqueue.rule (topic, name, value) VALUES (:topic, :name, :value)
ON CONFLICT (topic, name) DO UPDATE SET value = excluded.value

-- name: log_rule_change
INSERT INTO pgqueue.rule_change (version, topic, name) VALUES (:version, :topic, :name)

-- name: expire_rule_changes
DELETE FROM pgqueue.rule_change WHERE version <= :version

-- name: shift_holds
UPDATE pgqueue.rule SET value = CAST(CAST(value AS bigint) - :by AS text) WHERE topic = 'pause' AND value <> ''
