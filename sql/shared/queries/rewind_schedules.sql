-- A tick that has fired stays spent. A schedule that has never fired counts its ticks from now.
UPDATE pgqueue.schedule
SET next_at = CASE WHEN next_at IS NOT NULL THEN pgqueue.now() END,
    fired_until = CASE WHEN last_run_at IS NULL THEN pgqueue.now() ELSE fired_until END
WHERE name @in_query(SELECT name FROM pgqueue.schedule WHERE fired_until > pgqueue.now() @for(UPDATE SKIP LOCKED))
