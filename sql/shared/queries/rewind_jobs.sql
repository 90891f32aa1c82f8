-- Only jobs that were due as they were enqueued: any other's time may be the one that was meant.
UPDATE pgqueue.job SET run_at = pgqueue.now(), created_at = pgqueue.now()
WHERE id @in_query(
    SELECT id FROM pgqueue.job WHERE state = 'available' AND run_at > pgqueue.now() AND run_at = created_at
    @for(UPDATE SKIP LOCKED)
)
