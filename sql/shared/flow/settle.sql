-- name: inbox_end
SELECT coalesce(max(place), 0) FROM pgqueue.settler_inbox

-- name: post_new_children
-- Posts the children that the settler has not seen yet. They are in the inbox already, but may be
-- far back.
INSERT INTO pgqueue.settler_inbox (job_id)
SELECT child_id FROM pgqueue.edge WHERE parent_id @in(:ids) AND state = 'new'

-- name: take_inbox
DELETE FROM pgqueue.settler_inbox
WHERE place @in_query(SELECT place FROM pgqueue.settler_inbox WHERE place > :after ORDER BY place LIMIT :limit)
RETURNING job_id, workflow_id, sequence, durable_id, signal

-- name: overdue_waits
SELECT job_id FROM pgqueue.signal_wait WHERE due_at <= pgqueue.now() ORDER BY due_at LIMIT :limit

-- name: break_callbacks
-- A workflow that has lost a member cannot succeed. A broken edge has the settler cancel its
-- on_success.
INSERT INTO pgqueue.edge (parent_id, child_id, state)
SELECT job, callback, 'broken' FROM (
    SELECT job, (
        SELECT id FROM pgqueue.job WHERE workflow_id = workflow AND name = 'on_success'
    ) AS callback
    FROM @rows(member, job bigint, workflow bigint)
) AS lost
WHERE callback IS NOT NULL

-- name: note_lost_members
-- Tells on_failure that a member was deleted. A vanished edge holds nothing back.
INSERT INTO pgqueue.edge (parent_id, child_id, state)
SELECT job, callback, 'vanished' FROM (
    SELECT job, (
        SELECT id FROM pgqueue.job WHERE workflow_id = workflow AND name = 'on_failure' AND awaits IS NOT NULL
    ) AS callback
    FROM @rows(member, job bigint, workflow bigint)
) AS lost
WHERE callback IS NOT NULL

-- name: post_to_inbox
INSERT INTO pgqueue.settler_inbox (job_id, workflow_id, sequence, durable_id, signal)
SELECT job, workflow, sequence, durable, signal
FROM @rows(item, job bigint, workflow bigint, sequence text, durable bigint, signal text)

-- name: pending_among
SELECT id FROM pgqueue.job WHERE id @in(:ids) AND state || '' = 'pending' AND wait IS NULL ORDER BY id

-- name: watch_parents
-- The flag is on the parent's own row, so whoever finishes it cannot miss it.
UPDATE pgqueue.job SET watched = true
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.job
    WHERE NOT watched AND id @in_query(
        SELECT parent_id FROM pgqueue.edge WHERE child_id @in(:children) AND state = 'new'
        ORDER BY child_id LIMIT :limit
    )
    ORDER BY id @for(UPDATE SKIP LOCKED)
)

-- name: check_edges
-- Gives new edges the state of their parents. An edge stays new until its live parent is watched.
-- One to a dead parent is pending, since that parent may be retried.
UPDATE pgqueue.edge AS edge
SET state = coalesce(
    (
        SELECT CASE WHEN watched THEN 'pending' ELSE 'new' END
        FROM pgqueue.job WHERE id @probe(edge.parent_id) ORDER BY id
    ),
    (
        SELECT CASE parent.state WHEN 'completed' THEN 'satisfied' WHEN 'dead' THEN 'pending' ELSE 'broken' END
        FROM pgqueue.history AS parent WHERE id @probe(edge.parent_id) ORDER BY id
    ),
    'missing'
)
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.edge WHERE child_id @in(:children) AND state = 'new'
    ORDER BY child_id LIMIT :limit @for(UPDATE SKIP LOCKED)
)
RETURNING state

-- name: with_unchecked_edges
SELECT job FROM @rows(item, job bigint)
WHERE (
    SELECT true FROM pgqueue.edge WHERE child_id = job AND state @probe('new')
    ORDER BY state LIMIT 1
)

-- name: with_dependants
-- Those of the jobs that a child waits for: each one's state (NULL if it was deleted), and whether
-- several do.
SELECT
    job,
    coalesce(
        (SELECT state FROM pgqueue.history WHERE id @probe(job) ORDER BY id),
        (SELECT state FROM pgqueue.job WHERE id @probe(job) ORDER BY id)
    ),
    children > 1
FROM (
    SELECT job, (
        SELECT count(*) FROM (
            SELECT 1 FROM pgqueue.edge WHERE parent_id = job AND state @probe('pending')
            ORDER BY state LIMIT 2
        ) AS edge
    ) AS children
    FROM @rows(item, job bigint)
    LIMIT :limit OFFSET 0  -- or the count would be made twice
) AS parent
WHERE children > 0

-- name: workflows_waiting_for_dead
-- The workflows with a job that waits for a dead one of these: in its sequence, or as a descendant.
-- It passes over a child that was already stuck behind another dead job, or else each death before
-- a fan-in would walk all that follows it. That other death must have been settled, so it may not be
-- in the inbox. Only a short inbox is searched for it.
WITH RECURSIVE dead (id, sequence) AS (
    SELECT id, sequence FROM pgqueue.history WHERE id @in(:ids) AND state || '' = 'dead'
), unsettled (id) AS (
    SELECT coalesce(job_id, 0) FROM pgqueue.settler_inbox ORDER BY place LIMIT :limit
), behind (id) AS (
    SELECT id FROM (
        SELECT DISTINCT child_id AS id FROM pgqueue.edge
        WHERE parent_id @in_query(SELECT id FROM dead) AND state IN ('new', 'pending')
    ) AS child
    WHERE (SELECT count(*) FROM unsettled) = :limit OR (
        SELECT true FROM pgqueue.edge AS other
        WHERE other.child_id = child.id AND other.state @probe('pending')
            AND (SELECT state = 'dead' FROM pgqueue.history WHERE id @probe(other.parent_id) ORDER BY id)
            AND other.parent_id NOT IN (SELECT id FROM dead UNION ALL SELECT id FROM unsettled)
        ORDER BY other.state LIMIT 1
    ) IS NULL
    UNION
    SELECT id FROM pgqueue.job WHERE sequence @in_query(SELECT sequence FROM dead WHERE sequence IS NOT NULL)
    UNION
    SELECT child_id FROM behind
    JOIN pgqueue.edge ON parent_id @probe(behind.id) AND state IN ('new', 'pending')
)
SELECT DISTINCT workflow_id FROM pgqueue.job
WHERE id @in_query(SELECT id FROM behind) AND workflow_id + 0 IS NOT NULL

-- name: close_edges
UPDATE pgqueue.edge SET state = :state
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.edge WHERE parent_id @in(:parents) AND state = 'pending'
    ORDER BY parent_id LIMIT :limit @for(UPDATE SKIP LOCKED)
)
RETURNING parent_id, child_id

-- name: release
-- Releases those whose parents have all completed. A callback, or a job of a sequence, also needs
-- its turn. A job is due from now on, so that its wait does not count the time that it was pending.
UPDATE pgqueue.job
SET state = CASE WHEN run_at > (SELECT pgqueue.now()) THEN 'scheduled' ELSE 'available' END,
    run_at = CASE WHEN run_at > (SELECT pgqueue.now()) THEN run_at ELSE (SELECT pgqueue.now()) END,
    expires_at = coalesce(
        expires_after + CASE WHEN run_at > (SELECT pgqueue.now()) THEN run_at ELSE (SELECT pgqueue.now()) END,
        expires_at
    ),
    expires_after = NULL
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.job
    WHERE id @in(:ids) AND state || '' = 'pending' AND wait IS NULL
        AND (:in_turn OR coalesce(sequence, awaits) IS NULL)
        AND (
            SELECT true FROM pgqueue.edge WHERE child_id = id AND state @edge_states(new, pending, ordered, broken, missing)
            ORDER BY state DESC LIMIT 1
        ) IS NULL
    ORDER BY id @for(UPDATE SKIP LOCKED)
)
RETURNING state, queue, priority, grp, kind, run_at, id

-- name: examine_pending
-- Why each job is still pending: an edge that can never be satisfied, or any that is not satisfied
-- yet.
SELECT
    id, sequence, CASE WHEN awaits IS NOT NULL THEN workflow_id END,
    (
        SELECT state || ' ' || parent_id FROM pgqueue.edge WHERE child_id = id AND state @edge_states(broken, missing)
        ORDER BY state LIMIT 1
    ),
    (SELECT true FROM pgqueue.edge WHERE child_id = id
        AND state @edge_states(new, pending, ordered, broken, missing) ORDER BY state DESC LIMIT 1)
FROM pgqueue.job WHERE id @in(:ids) AND state || '' = 'pending' AND wait IS NULL ORDER BY id

-- name: callbacks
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
    (SELECT true FROM pgqueue.edge WHERE child_id = callback.id AND state @edge_states(broken, missing) ORDER BY state LIMIT 1),
    (SELECT true FROM pgqueue.edge WHERE child_id = callback.id AND state @probe('vanished') ORDER BY state LIMIT 1)
FROM pgqueue.job AS callback
WHERE workflow_id @in(:workflows) AND name IN ('on_failure', 'on_finish', 'on_success')
    AND awaits IS NOT NULL AND state || '' = 'pending' AND wait IS NULL

-- name: workflows_of
SELECT workflow_id FROM pgqueue.job WHERE id @in(:ids) AND awaits IS NULL ORDER BY id

-- name: return_to_pending
-- An earlier job of the sequence has committed late. This one waits for it, unless it has begun a
-- wait.
UPDATE pgqueue.job SET state = 'pending'
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.job WHERE id @in(:ids) AND state <> 'running' AND wait IS NULL
    ORDER BY id @for(UPDATE SKIP LOCKED)
)
RETURNING id
