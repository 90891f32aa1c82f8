-- ==== flow/dead_ends.py ====

-- name: held_back
-- The oldest jobs that wait for other jobs. The first of each sequence stands for the rest of it.
SELECT min(id) FROM (
    SELECT id, sequence, wait FROM pgqueue.job WHERE state <> 'running' AND state = 'pending'
    ORDER BY state, queue, kind LIMIT :examined
) AS job
WHERE wait IS NULL GROUP BY sequence, CASE WHEN sequence IS NULL THEN id END
ORDER BY min(id) LIMIT :limit

-- name: awaiting_turns
SELECT id, sequence FROM pgqueue.job
WHERE id @in(:ids) AND state || '' = 'pending' AND wait IS NULL AND sequence || '' <> '' ORDER BY id

-- name: jobs_ahead
-- Each job, another that it waits for outside its sequence, and whether that one is dead.
-- A job waits for those of its after=.
SELECT child_id, parent_id, (SELECT state = 'dead' FROM pgqueue.history WHERE id @probe(edge.parent_id) ORDER BY id)
FROM pgqueue.edge AS edge WHERE child_id @in(:ids) AND state IN ('new', 'pending')
UNION ALL
-- An undo waits for the first undo that has not ended.
SELECT child_id, (
    SELECT id FROM pgqueue.job @index(pgqueue.job_parent) WHERE parent_id @probe(edge.parent_id)
    ORDER BY parent_id, id LIMIT 1
), false
FROM pgqueue.edge AS edge WHERE child_id @in(:ids) AND state = 'ordered'
UNION ALL
-- A function waits for the children of its call.
SELECT job.id, child.id, false FROM pgqueue.job AS job
JOIN pgqueue.job AS child ON child.parent_id @probe(job.id) AND child.name || '' = job.wait
WHERE job.id @in(:ids) AND job.state || '' = 'pending'
UNION ALL
-- A job that is unwinding waits for its live children and undos.
SELECT job.id, child.id, false FROM pgqueue.history AS job
JOIN pgqueue.job AS child ON child.parent_id @probe(job.id)
WHERE job.id @in(:ids) AND job.unwinding || '' <> ''
UNION ALL
-- It and its next undos also wait for a child that is unwinding, and for a dead undo.
SELECT waiter, child.id, child.unwinding IS NULL FROM (
    SELECT id AS waiter, id AS failed FROM pgqueue.history WHERE id @in(:ids) AND unwinding || '' <> ''
    UNION ALL
    SELECT child_id, parent_id FROM pgqueue.edge WHERE child_id @in(:ids) AND state = 'ordered'
) AS job
JOIN pgqueue.history AS child ON child.parent_id @probe(job.failed) AND child.state IN ('cancelled', 'dead')
WHERE child.unwinding IS NOT NULL OR child.state = 'dead' AND (
    SELECT sort = 'undo' FROM pgqueue.note WHERE job_id = job.failed AND topic = 'step' AND name = child.name
)
UNION ALL
-- A callback waits for the live members of its workflow, and on_success also for the dead ones.
SELECT job.id, member.id, false FROM pgqueue.job AS job
JOIN pgqueue.job AS member ON member.workflow_id @probe(job.workflow_id) AND member.awaits IS NULL
WHERE job.id @in(:ids) AND job.state || '' = 'pending' AND job.wait IS NULL AND job.awaits IS NOT NULL
UNION ALL
SELECT job.id, member.id, true FROM pgqueue.job AS job
JOIN pgqueue.history AS member ON member.workflow_id @probe(job.workflow_id) AND member.state = 'dead' AND member.awaits IS NULL
WHERE job.id @in(:ids) AND job.state || '' = 'pending' AND job.wait IS NULL AND job.awaits = 'success'
LIMIT :limit

-- ==== flow/dependants.py ====

-- name: sequence_heads
-- The columns of SequenceHeads. They are read in one snapshot, so that a job which is just dying is
-- seen as released or as dead. A dead child halts nothing, since its parent deals with its failure.
-- PostgreSQL rewrites "= false" into a form that the index does not match, so the comparisons are
-- "<" and ">".
SELECT
    given.sequence,
    (
        SELECT id FROM pgqueue.history AS job WHERE sequence = given.sequence AND state = 'dead' AND (
            parent_id IS NULL
            OR (SELECT sort = 'undo' FROM pgqueue.note WHERE job_id = job.parent_id AND topic = 'step' AND name = job.name)
        )
        ORDER BY sequence, state, id LIMIT 1
    ),
    coalesce(
        (
            SELECT id FROM pgqueue.history @index(pgqueue.history_undoing)
            WHERE sequence = given.sequence AND unwinding IN ('undo', 'undoing') LIMIT 1
        ),
        (
            SELECT id FROM pgqueue.job @index(pgqueue.job_waiting_sequence)
            WHERE sequence = given.sequence AND wait IS NOT NULL LIMIT 1
        )
    ),
    (
        SELECT id FROM pgqueue.job WHERE sequence = given.sequence AND (state = 'pending') < true
        ORDER BY state = 'pending', id LIMIT 1
    ),
    (
        SELECT id FROM pgqueue.job WHERE sequence = given.sequence AND (state = 'pending') > false
        ORDER BY state = 'pending', id LIMIT 1
    )
FROM @rows(given, sequence text)

-- name: pending_children
SELECT DISTINCT child_id FROM pgqueue.edge
WHERE parent_id @in(:ids) AND state IN ('new', 'pending')
    AND (SELECT true FROM pgqueue.job WHERE id @probe(child_id) ORDER BY id)
LIMIT :limit

-- name: success_callbacks
-- The callbacks that wait for these jobs' workflows to succeed. A completed job has done its part.
SELECT id FROM pgqueue.job
WHERE name = 'on_success' AND awaits IS NOT NULL AND state || '' = 'pending' AND workflow_id IN (
    SELECT workflow_id FROM pgqueue.job WHERE id @in(:ids) AND awaits IS NULL
    UNION
    SELECT workflow_id FROM pgqueue.history
    WHERE id @in(:ids) AND awaits IS NULL AND state || '' <> 'completed'
)
LIMIT :limit

-- name: unfinished_children
-- The live children of live parents. Those of a parent that has ended are its undos, or are being
-- cancelled.
SELECT id FROM pgqueue.job AS child @index(pgqueue.job_parent)
WHERE parent_id IS NOT NULL AND parent_id @in(:ids)
    AND (SELECT true FROM pgqueue.job WHERE id @probe(child.parent_id) ORDER BY id)
LIMIT :limit

-- name: with_undos
SELECT id FROM pgqueue.job AS job
WHERE id @in(:ids)
    AND (SELECT true FROM pgqueue.note WHERE job_id = job.id AND topic = 'step' AND sort = 'undo' LIMIT 1)
ORDER BY id

-- name: idle_workflows
-- The workflows whose live members are all pending, and wait for other jobs rather than for a
-- signal.
SELECT workflow FROM @rows(given, workflow bigint)
WHERE (
    SELECT true FROM pgqueue.job
    WHERE workflow_id = workflow AND awaits IS NULL AND (state || '' <> 'pending' OR coalesce(wait, '') <> '')
    ORDER BY name DESC LIMIT 1
) IS NULL

-- name: members_and_parents
-- A workflow's live members and the jobs in :others, with a row for each parent that one waits for.
-- The last column tells whether that parent is dead.
SELECT
    job.id, job.state = 'pending' AND job.wait IS NULL, job.sequence, edge.parent_id,
    (SELECT true FROM pgqueue.history WHERE id @probe(edge.parent_id) AND state || '' = 'dead' ORDER BY id)
FROM (
    SELECT id, state, wait, sequence FROM pgqueue.job WHERE workflow_id = :workflow AND awaits IS NULL
    UNION ALL
    SELECT id, state, wait, sequence FROM pgqueue.job WHERE id @in(:others)
) AS job
LEFT JOIN pgqueue.edge AS edge ON edge.child_id @probe(job.id) AND edge.state IN ('new', 'pending')

-- ==== flow/settle.py ====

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
