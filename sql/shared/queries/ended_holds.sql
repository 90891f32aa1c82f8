-- The CASE keeps the cast from the values of other topics, which are not numbers.
SELECT name FROM pgqueue.rule
WHERE topic = 'pause' AND CASE WHEN topic = 'pause' THEN CAST(nullif(value, '') AS bigint) END <= pgqueue.now()
LIMIT :limit
