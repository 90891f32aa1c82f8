-- Spares a job that one which may yet run depends on. That is checked last, as it may be news.
-- Spares too a job that is unwinding, and a child whose parent may run again.
SELECT id FROM pgqueue.history AS job
WHERE id @in(:ids) AND state || '' = :state AND finished_at < :before AND unwinding IS NULL AND (
    job.parent_id IS NULL OR NOT coalesce(
        (SELECT true FROM pgqueue.job AS parent WHERE parent.id = job.parent_id),
        (SELECT parent.state <> 'completed' FROM pgqueue.history AS parent WHERE parent.id = job.parent_id),
        false
    )
) AND (
    SELECT true FROM pgqueue.edge
    WHERE parent_id = job.id AND coalesce(
        (SELECT true FROM pgqueue.job AS child WHERE child.id = child_id),
        (SELECT child.state = 'dead' FROM pgqueue.history AS child WHERE child.id = child_id)
    )
    LIMIT 1
) IS NULL
@for(UPDATE SKIP LOCKED)
