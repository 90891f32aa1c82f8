-- A job that has begun a wait may yet ask for any signal that is younger than itself.
DELETE FROM pgqueue.signal
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.signal AS sent
    WHERE created_at < (
        SELECT min(at) FROM (
            SELECT pgqueue.now() - :keep + 1 AS at
            UNION ALL
            SELECT (
                SELECT created_at FROM pgqueue.job @index(pgqueue.job_waiting)
                WHERE wait IS NOT NULL ORDER BY created_at LIMIT 1
            )
        ) AS cut_off
    ) AND (SELECT true FROM pgqueue.signal_wait WHERE key = sent.key ORDER BY key LIMIT 1) IS NULL
    ORDER BY created_at LIMIT :limit @for(UPDATE SKIP LOCKED)
)
RETURNING 1
