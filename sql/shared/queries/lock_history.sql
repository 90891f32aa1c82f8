-- Spares a job that one which may yet run depends on. That is checked last, as it may be news.
SELECT id FROM pgqueue.history AS job
WHERE id @in(:ids) AND state || '' = :state AND finished_at < :before AND (
    SELECT true FROM pgqueue.edge
    WHERE parent_id = job.id AND coalesce(
        (SELECT true FROM pgqueue.job AS child WHERE child.id = child_id),
        (SELECT child.state = 'dead' FROM pgqueue.history AS child WHERE child.id = child_id)
    )
    LIMIT 1
) IS NULL
@for(UPDATE SKIP LOCKED)
