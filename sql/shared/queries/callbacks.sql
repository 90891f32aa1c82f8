-- Each pending callback, and whether its workflow has a live, a dead, a cancelled or a deleted member.
-- A deleted one shows as an edge: a broken one to on_success, and a vanished one to on_failure.
-- One snapshot, so that a member which adds another and then ends is seen, or else the other is.
-- Live members are sought backwards, since the index entries of those that ended come first.
SELECT
    id, workflow_id, awaits,
    (
        SELECT true FROM pgqueue.job AS member
        WHERE member.workflow_id = callback.workflow_id AND member.awaits IS NULL
        ORDER BY member.name DESC LIMIT 1
    ),
    (
        SELECT true FROM pgqueue.history AS member
        WHERE member.workflow_id = callback.workflow_id AND member.state = 'dead' AND member.awaits IS NULL
        ORDER BY member.name LIMIT 1
    ),
    (
        SELECT id FROM pgqueue.history AS member
        WHERE member.workflow_id = callback.workflow_id AND member.state = 'cancelled' AND member.awaits IS NULL
        ORDER BY member.name LIMIT 1
    ),
    (SELECT true FROM pgqueue.edge WHERE child_id = callback.id AND state < 'new' ORDER BY state LIMIT 1),
    (SELECT true FROM pgqueue.edge WHERE child_id = callback.id AND state > 'satisfied' ORDER BY state LIMIT 1)
FROM pgqueue.job AS callback
WHERE workflow_id @in(:workflows) AND name IN ('on_failure', 'on_finish', 'on_success')
    AND awaits IS NOT NULL AND state || '' = 'pending' AND wait IS NULL
