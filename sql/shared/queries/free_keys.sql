-- A key that a producer holds locked is left to it: it is usually being taken over.
DELETE FROM pgqueue.unique_key
WHERE key @in_query(
    SELECT (
        SELECT key FROM pgqueue.unique_key
        WHERE key = gone.stale AND job_id = gone.id
            AND (:always OR coalesce(expires_at <= pgqueue.now(), true))
        @for(UPDATE SKIP LOCKED)
    )
    FROM @rows(gone, stale text, id bigint)
)
