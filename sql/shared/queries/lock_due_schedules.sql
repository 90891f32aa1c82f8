SELECT name, timing, spec, args, jitter, fired_until, gap_from, gap_until, next_at
FROM pgqueue.schedule
WHERE next_at IS NOT NULL AND NOT paused AND next_at <= pgqueue.now()
ORDER BY next_at LIMIT :limit
@for(UPDATE SKIP LOCKED)
