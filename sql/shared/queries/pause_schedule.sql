-- Ticks that pass during a pause are not made up for.
UPDATE pgqueue.schedule
SET paused = :paused,
    fired_until = CASE WHEN paused AND fired_until < pgqueue.now() THEN pgqueue.now() ELSE fired_until END,
    gap_from = CASE WHEN paused AND gap_until > pgqueue.now() THEN pgqueue.now() ELSE gap_from END
WHERE name = :name
RETURNING 1
