-- name: forget_uncaught
DELETE FROM pgqueue.note WHERE job_id @in(:ids) AND topic = 'step' AND sort IN ('signal', 'message', 'step') AND state = 'uncaught'

-- name: reopen_calls
UPDATE pgqueue.note SET state = 'reopened', ended_at = NULL
WHERE job_id @in(:ids) AND topic = 'step' AND sort IN ('call', 'map') AND state IN ('waiting', 'uncaught')

-- name: children_asked_to_stop
SELECT job_id FROM pgqueue.cancellation
WHERE NOT coalesce(erase, false) AND (SELECT parent_id FROM pgqueue.job WHERE id @probe(job_id) ORDER BY id) @in(:ids)

-- name: share_calls
SELECT 1 FROM @rows(given, job bigint, call text), pgqueue.note AS note
WHERE @join(job_id, given.job) AND topic || '' = 'step' AND name = given.call
@for(SHARE OF note)

-- name: call_states
SELECT job_id, name, sort, state FROM @rows(given, job bigint, call text), pgqueue.note AS note
WHERE @join(job_id, given.job) AND topic || '' = 'step' AND name = given.call

-- name: unfinished_calls
SELECT job_id, name, sort, state FROM pgqueue.note
WHERE job_id @in(:ids) AND topic IN ('step', 'erased')
    AND (sort = 'undo' OR state IN ('waiting', 'reopened', 'uncaught', 'erased'))

-- name: failed_children
SELECT id, parent_id, name FROM pgqueue.history @index(pgqueue.history_parent)
WHERE parent_id IS NOT NULL AND parent_id @in(:ids) AND state || '' <> 'completed'

-- name: call_places
SELECT name, coalesce(place, 0) FROM pgqueue.note WHERE job_id = :id AND topic = 'step'

-- name: busy_child
SELECT id FROM pgqueue.job WHERE parent_id = :id AND name || '' @in(:names)
UNION ALL
SELECT id FROM pgqueue.history WHERE parent_id = :id AND unwinding IS NOT NULL AND name || '' @in(:names)
LIMIT 1

-- name: is_unreadable
SELECT 1 FROM pgqueue.job WHERE id = :id AND coalesce(unreadable_since, 0) <> 0

-- name: forget_calls
DELETE FROM pgqueue.note WHERE job_id = :id AND topic = 'step' AND name @in(:names)

-- name: disown_children
-- They stay listed under their parent, and a new call of the same name does not take them for its own.
UPDATE pgqueue.history SET name = NULL WHERE parent_id = :id AND name || '' @in(:names)

-- name: undeletable
SELECT id, 'recorded' FROM pgqueue.job AS job
WHERE id @in(:ids)
    AND (SELECT true FROM pgqueue.note WHERE job_id = job.id AND topic = 'step' AND sort = 'undo' LIMIT 1)
UNION ALL
SELECT id, CASE WHEN state = 'completed' THEN 'needed' ELSE 'undoing' END FROM pgqueue.history AS job
WHERE id @in(:ids) AND CASE
    WHEN unwinding IN ('undo', 'undoing') THEN true
    WHEN parent_id IS NULL OR state <> 'completed' THEN false
    WHEN (SELECT state = 'completed' FROM pgqueue.history WHERE id @probe(job.parent_id) ORDER BY id) THEN false
    ELSE (
        SELECT state IN ('waiting', 'reopened') FROM pgqueue.note
        WHERE job_id = job.parent_id AND topic = 'step' AND name = job.name
    )
END
