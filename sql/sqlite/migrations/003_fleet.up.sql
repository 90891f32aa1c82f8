-- The same changes as on PostgreSQL, whose migration says what each is for.
ALTER TABLE pgqueue.worker ADD release TEXT;

ALTER TABLE pgqueue.migration ADD oldest_release TEXT;
