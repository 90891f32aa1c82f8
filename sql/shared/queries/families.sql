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
