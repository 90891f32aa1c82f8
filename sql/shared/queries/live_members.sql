-- Each live member, once for each parent that it waits for, and whether that parent is dead or a
-- dead job halts its sequence. One snapshot, so that a job which is being retried is seen once.
SELECT
    member.id, member.state = 'pending', member.sequence, edge.parent_id,
    coalesce(
        (SELECT true FROM pgqueue.history WHERE id @probe(edge.parent_id) AND state || '' = 'dead' ORDER BY id),
        (
            SELECT true FROM pgqueue.history WHERE sequence = member.sequence AND state = 'dead'
            ORDER BY sequence, state, id LIMIT 1
        )
    )
FROM pgqueue.job AS member
LEFT JOIN pgqueue.edge AS edge ON edge.child_id @probe(member.id) AND edge.state IN ('new', 'pending')
WHERE member.workflow_id = :workflow AND member.awaits IS NULL
