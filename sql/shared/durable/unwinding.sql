-- name: undoing
SELECT id FROM pgqueue.history @index(pgqueue.history_undoing)
WHERE unwinding IN ('undo', 'undoing') ORDER BY sequence LIMIT :limit

-- name: lock_unwinding
-- A job that ended just as it was purged is about to be erased, and must start no undo.
SELECT id, state, unwinding FROM pgqueue.history WHERE id @in(:ids) AND coalesce(unwinding, '') <> ''
    AND (SELECT erase FROM pgqueue.cancellation WHERE job_id = id) IS NULL
ORDER BY id @for(UPDATE SKIP LOCKED)

-- name: children_to_cancel
SELECT id, parent_id FROM pgqueue.job @index(pgqueue.job_parent)
WHERE parent_id IS NOT NULL AND parent_id @in(:ids)
    AND (SELECT true FROM pgqueue.cancellation WHERE job_id = id) IS NULL
ORDER BY parent_id LIMIT :limit

-- name: ask_children_to_stop
INSERT INTO pgqueue.cancellation (job_id)
SELECT id FROM pgqueue.job WHERE id @in(:ids) ORDER BY id
ON CONFLICT (job_id) DO NOTHING

-- name: undos
SELECT job_id, place, name, detail, body FROM pgqueue.note WHERE job_id @in(:ids) AND topic = 'step' AND sort = 'undo'

-- name: set_unwinding
UPDATE pgqueue.history SET unwinding = CAST(:stage AS text) WHERE id @in(:ids) RETURNING sequence, parent_id

-- name: give_turns
UPDATE pgqueue.edge SET state = 'satisfied' WHERE child_id @in(:ids) AND state = 'ordered' RETURNING child_id

-- name: undos_among
SELECT id FROM (
    SELECT id, parent_id, name FROM pgqueue.job WHERE id @in(:ids)
    UNION ALL
    SELECT id, parent_id, name FROM pgqueue.history WHERE id @in(:ids)
) AS child
WHERE coalesce(parent_id, 0) > 0
    AND (SELECT unwinding = 'undoing' FROM pgqueue.history WHERE id @probe(child.parent_id) ORDER BY id)
    AND (SELECT sort = 'undo' FROM pgqueue.note WHERE job_id = child.parent_id AND topic = 'step' AND name = child.name)

-- name: families
-- For each failed job: its first live child, whether any child is still unwinding, and a dead undo.
-- Undos come after its other children, so its last dead child is one if any is.
-- One snapshot, so that a child which is just dying is seen as live or as dead.
SELECT
    job,
    (
        SELECT id FROM pgqueue.job @index(pgqueue.job_parent) WHERE parent_id @probe(given.job)
        ORDER BY parent_id, id LIMIT 1
    ),
    (
        SELECT true FROM pgqueue.history @index(pgqueue.history_unwinding)
        WHERE unwinding IS NOT NULL AND parent_id @probe(given.job) ORDER BY parent_id, unwinding LIMIT 1
    ),
    (
        SELECT CASE WHEN (
            SELECT sort = 'undo' FROM pgqueue.note WHERE job_id = given.job AND topic = 'step' AND name = child.name
        ) THEN id END
        FROM pgqueue.history AS child @index(pgqueue.history_parent)
        WHERE parent_id = given.job AND state @probe('dead') ORDER BY state DESC, id DESC LIMIT 1
    )
FROM @rows(given, job bigint)
