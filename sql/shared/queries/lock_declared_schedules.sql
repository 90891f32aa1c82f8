SELECT name, paused, fired_until, gap_from, gap_until FROM pgqueue.schedule
WHERE name @in(:names) AND next_at IS NULL
@for(UPDATE SKIP LOCKED)
