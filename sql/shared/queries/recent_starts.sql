-- For each bucket, how many starts still count, and in how long the first of them stops counting.
SELECT n, (
    SELECT sum(jobs) || ' ' || (min(expires_at) - pgqueue.now()) FROM pgqueue.rate_start
    WHERE scope = bucket.scope AND name = bucket.name AND grp = bucket.grp AND jobs > 0
        AND expires_at + 0 > pgqueue.now()
)
FROM @rows(bucket, n integer, scope text, name text, grp text)
