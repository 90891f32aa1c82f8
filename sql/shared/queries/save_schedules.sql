-- Ticks that a new timing would have had in the past were not missed. A stored schedule never
-- replaces a declared one, nor the reverse.
INSERT INTO pgqueue.schedule AS schedule (name, timing, spec, args, jitter, next_at, fired_until)
SELECT name, timing, spec, args, jitter, next_at, CAST(:now AS bigint)
FROM @rows(
    given,
    name text, timing text, spec text, args text, jitter bigint, next_at bigint
)
WHERE true
ON CONFLICT (name) DO UPDATE SET
    timing = excluded.timing, spec = excluded.spec, args = excluded.args, jitter = excluded.jitter,
    next_at = CASE schedule.timing WHEN excluded.timing THEN schedule.next_at ELSE excluded.next_at END,
    gap_until = CASE schedule.timing WHEN excluded.timing THEN schedule.gap_until ELSE 0 END,
    fired_until = CASE schedule.timing
        WHEN excluded.timing THEN schedule.fired_until ELSE excluded.fired_until
    END
WHERE (schedule.next_at IS NULL) = (excluded.next_at IS NULL)
RETURNING name
