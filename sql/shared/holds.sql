-- name: lock_rules
SELECT 1 FROM pgqueue.gate WHERE scope = 'rules' AND name = '2' @for(UPDATE SKIP LOCKED)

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
