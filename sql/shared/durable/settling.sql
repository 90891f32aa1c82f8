-- name: signalled
SELECT job_id FROM pgqueue.signal_wait WHERE key @in(:keys) ORDER BY key LIMIT :limit

-- name: lock_functions
-- The columns of _Function. A job that is stopped at a wait is locked, unless a child holds it there.
-- One snapshot, so that a job which is just moving between the tables is seen in one.
-- Children are sought backwards, since the index entries of those that ended come first.
SELECT
    id, CASE WHEN state = 'pending' THEN wait END,
    (SELECT true FROM pgqueue.signal_wait WHERE job_id = job.id ORDER BY job_id LIMIT 1),
    CASE WHEN state = 'pending' AND wait IS NOT NULL AND (
        SELECT true FROM pgqueue.job AS child @index(pgqueue.job_parent)
        WHERE child.parent_id @probe(job.id) AND child.name || '' = job.wait
        ORDER BY child.parent_id DESC, child.id DESC LIMIT 1
    ) IS NULL THEN (
        SELECT true FROM pgqueue.job AS latest
        WHERE latest.id @probe(job.id) AND latest.state || '' = 'pending' AND latest.wait || '' = job.wait
        ORDER BY latest.id @for(UPDATE SKIP LOCKED)
    ) IS NOT NULL END,
    false
FROM pgqueue.job AS job WHERE id @in(:ids)
UNION ALL
SELECT * FROM (
    SELECT id, CAST(NULL AS text), false AS has_keys, CAST(NULL AS boolean), unwinding IS NOT NULL
    FROM pgqueue.history WHERE id @in(:ids) ORDER BY id
) AS ended

-- name: wake
UPDATE pgqueue.job SET state = 'available', run_at = (SELECT pgqueue.now()) WHERE id @in(:ids)
RETURNING state, queue, priority, grp, kind, run_at

-- name: drop_stale_waits
-- A job that was ended by hand has left its waits, which would be found again and again.
-- One snapshot, so that a job which has just parked keeps its own.
DELETE FROM pgqueue.signal_wait
WHERE job_id @in(:ids) AND (
    SELECT true FROM pgqueue.job
    WHERE id @probe(job_id) AND state || '' = 'pending' AND coalesce(wait, '') <> '' ORDER BY id
) IS NULL

-- name: with_live_children
SELECT DISTINCT parent_id FROM pgqueue.job @index(pgqueue.job_parent)
WHERE parent_id IS NOT NULL AND parent_id @in(:ids)

-- name: clear_signals
DELETE FROM pgqueue.signal

-- name: clear_messages
DELETE FROM pgqueue.message

-- name: clear_calls
DELETE FROM pgqueue.note WHERE topic = 'step' AND sort <> 'step'

-- name: clear_unwinding
UPDATE pgqueue.history SET unwinding = NULL WHERE unwinding IS NOT NULL
