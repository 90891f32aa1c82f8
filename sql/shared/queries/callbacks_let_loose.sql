-- The pending callbacks of these workflows, and of the falling jobs', and whether each waits for
-- any other job.
SELECT
    id, workflow_id,
    (
        SELECT true FROM pgqueue.job AS member
        WHERE member.workflow_id = callback.workflow_id AND member.awaits IS NULL AND NOT (member.id @in(:falling))
        LIMIT 1
    )
FROM pgqueue.job AS callback
WHERE workflow_id @in_query(
        SELECT id FROM pgqueue.workflow WHERE id @in(:workflows)
        UNION ALL
        SELECT workflow_id FROM pgqueue.job WHERE id @in(:falling)
    )
    AND name IN ('on_failure', 'on_finish', 'on_success') AND awaits IS NOT NULL AND state || '' = 'pending'
    AND wait IS NULL
