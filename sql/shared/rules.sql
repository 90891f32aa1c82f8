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
SELECT counter, NULL, NULL, NULL FROM pgqueue.gate WHERE scope = 'rules'

-- name: rules
-- One snapshot, so that the rules are those of the version, which is the row with no topic.
SELECT '', '', CAST(counter AS text) FROM pgqueue.gate WHERE scope = 'rules'
UNION ALL
SELECT topic, name, value FROM pgqueue.rule

-- name: raise_rules_version
-- If the table was emptied, the row is made again, with a version that no worker has seen, and under
-- the name by which 0.2.0 looks for it. After a restore of the data alone, the log is ahead of it.
INSERT INTO pgqueue.gate AS gate (scope, name, counter) VALUES ('rules', '2', pgqueue.now())
ON CONFLICT (scope, name) DO UPDATE SET counter = :by + coalesce(
    (SELECT max(version) FROM pgqueue.rule_change WHERE version > gate.counter), gate.counter
)
RETURNING counter

-- name: drop_rules
DELETE FROM pgqueue.rule WHERE (topic, name) IN (SELECT topic, name FROM @rows(dropped, topic text, name text))

-- name: set_rules
INSERT INTO pgqueue.rule (topic, name, value)
SELECT topic, name, value FROM @rows(given, topic text, name text, value text) WHERE true
ON CONFLICT (topic, name) DO UPDATE SET value = excluded.value

-- name: log_rule_changes
INSERT INTO pgqueue.rule_change (version, topic, name, queue, grp)
SELECT version, topic, name, queue, grp
FROM @rows(change, version bigint, topic text, name text, queue text, grp text)

-- name: expire_rule_changes
DELETE FROM pgqueue.rule_change WHERE version <= :version

-- name: shift_holds
UPDATE pgqueue.rule SET value = CAST(CAST(value AS bigint) - :by AS text) WHERE topic = 'pause' AND value <> ''

-- name: lock_rules
SELECT 1 FROM pgqueue.gate WHERE scope = 'rules' @for(UPDATE SKIP LOCKED)

-- name: ended_holds
-- The CASE keeps the cast from the values of other topics, which are not numbers.
SELECT name FROM pgqueue.rule
WHERE topic = 'pause' AND CASE WHEN topic = 'pause' THEN CAST(nullif(value, '') AS bigint) END <= pgqueue.now()
LIMIT :limit

-- name: wide_rules
-- The holds and limits that name no group.
SELECT topic, name, value FROM pgqueue.rule
WHERE topic IN ('kind', 'pause', 'queue')
    AND name NOT LIKE CASE topic WHEN 'pause' THEN :hold_of_a_group ELSE :limit_of_a_group END

-- name: holds
-- The CASE keeps the cast from the values of other topics, which are not numbers.
SELECT name, value FROM pgqueue.rule
WHERE topic = 'pause'
    AND coalesce(CASE WHEN topic = 'pause' THEN CAST(nullif(value, '') AS bigint) END > pgqueue.now(), true)
    AND (
        :ending = ''
        OR name LIKE :hold_of_a_group AND substr(name, length(name) + 1 - length(CAST(:ending AS text))) = :ending
    )
ORDER BY name LIKE :hold_of_a_group, name LIMIT :limit OFFSET :offset

-- name: group_limits
SELECT topic, name, value FROM pgqueue.rule
WHERE topic IN ('kind', 'queue') AND name LIKE :limit_of_a_group
    AND substr(name, length(name) + 1 - length(CAST(:ending AS text))) = :ending
ORDER BY topic, name LIMIT :limit OFFSET :offset

-- name: oldest_in_group
SELECT min(run_at) FROM (
    SELECT state, queue, kind, run_at FROM pgqueue.job WHERE grp <> '' AND grp = :group ORDER BY id LIMIT :limit
) AS oldest
WHERE state = 'available' AND queue = coalesce(:queue, queue) AND kind = coalesce(:kind, kind)
