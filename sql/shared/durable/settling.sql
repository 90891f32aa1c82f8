-- name: signalled
SELECT job_id FROM pgqueue.signal_wait WHERE key @in(:keys) ORDER BY key LIMIT :limit

-- name: functions
-- One snapshot, so that a job which is just moving between the tables is seen in one.
-- Children are sought backwards, since the index entries of those that ended come first.
SELECT
    id, state, wait,
    (
        SELECT true FROM pgqueue.job AS child @index(pgqueue.job_parent)
        WHERE child.parent_id @probe(job.id) AND child.name || '' = job.wait
        ORDER BY child.parent_id DESC, child.id DESC LIMIT 1
    ),
    NULL
FROM pgqueue.job AS job WHERE id @in(:ids)
UNION ALL
SELECT * FROM (
    SELECT id, state, NULL, CAST(NULL AS boolean), unwinding FROM pgqueue.history WHERE id @in(:ids) ORDER BY id
) AS ended

-- name: drop_stale_waits
-- Version 1 can end a job and leave its waits. One snapshot, so that a job which has just parked
-- keeps its own.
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
