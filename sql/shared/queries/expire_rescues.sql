-- A job's timeline shows a crash for 30 days.
DELETE FROM pgqueue.rescue WHERE at < pgqueue.now() - 2592000000000
