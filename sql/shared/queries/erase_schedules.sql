DELETE FROM pgqueue.schedule WHERE name @in(:names) AND next_at IS NOT NULL
