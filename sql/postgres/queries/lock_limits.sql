-- The limits that no other worker is claiming under. They stay locked until the commit.
SELECT scope FROM unnest(CAST(:scopes AS text[])) AS scope
WHERE pg_try_advisory_xact_lock(hashtextextended('pgqueue.limit ' || scope, 0))
