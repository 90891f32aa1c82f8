-- The backlog is a level, not a flow, so its last sample stands.
INSERT INTO pgqueue.activity AS activity (minute, queue, state, jobs, waited)
SELECT coalesce(minute, pgqueue.now() / 60000000 * 60000000), queue, state, jobs, waited
FROM @rows(cell, minute bigint, queue text, state text, jobs bigint, waited bigint)
WHERE true
ON CONFLICT (minute, queue, state) DO UPDATE SET
    jobs = excluded.jobs + CASE activity.state WHEN 'available' THEN 0 ELSE activity.jobs END,
    waited = activity.waited + excluded.waited
