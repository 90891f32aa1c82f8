-- The CASE keeps the cast from the values of other topics, which are not numbers.
SELECT name, value FROM pgqueue.rule
WHERE topic = 'pause'
    AND coalesce(CASE WHEN topic = 'pause' THEN CAST(nullif(value, '') AS bigint) END > pgqueue.now(), true)
    AND (
        :ending = ''
        OR name LIKE :hold_of_a_group AND substr(name, length(name) + 1 - length(CAST(:ending AS text))) = :ending
    )
ORDER BY name LIKE :hold_of_a_group, name LIMIT :limit OFFSET :offset
