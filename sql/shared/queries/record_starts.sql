-- Starts within a thousandth of the window share a row, and expire with the last of them, so a long
-- window does not grow a row for every claim.
INSERT INTO pgqueue.rate_start AS earlier (scope, name, grp, slot, jobs, recorded_at, expires_at)
SELECT scope, name, grp, slot, jobs, pgqueue.now(), pgqueue.now() + :lag + per
FROM @rows(start, scope text, name text, grp text, slot bigint, jobs integer, per bigint)
WHERE true
ON CONFLICT (scope, name, grp, slot) DO UPDATE SET
    jobs = excluded.jobs + CASE WHEN earlier.expires_at > pgqueue.now() THEN earlier.jobs ELSE 0 END,
    expires_at = CASE WHEN earlier.expires_at > excluded.expires_at THEN earlier.expires_at ELSE excluded.expires_at END
