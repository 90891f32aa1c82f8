-- ==== upkeep/prune.py ====

-- name: spared
SELECT state, queue, kind, spared, spared_to, spared_at FROM pgqueue.total WHERE spared > 0

-- name: record_spared
-- The cell may have no total yet, if its counts have not been folded.
INSERT INTO pgqueue.total (state, queue, kind, kept, spared, spared_to, spared_at)
VALUES (:state, :queue, :kind, 0, :jobs, :last_id, :since)
ON CONFLICT (state, queue, kind) DO UPDATE
SET spared = excluded.spared, spared_to = excluded.spared_to, spared_at = excluded.spared_at

-- name: prunable
-- A cell's first job is its oldest. The range on the kind leaves only the cells' index for the order.
SELECT place FROM @rows(cell, place integer, state text, queue text, kind text, cutoff bigint, start bigint)
WHERE cutoff > (
    SELECT created_at FROM pgqueue.history AS job
    WHERE job.state = cell.state AND job.queue = cell.queue AND job.kind @probe(cell.kind) AND id > cell.start
    ORDER BY job.kind, id LIMIT 1
)

-- name: prune_candidates
-- Walks a cell in id order, which needs no index on the time: a job that ended before the cut-off
-- was created before it, so the first younger job ends the walk. Spared are jobs that hold a key
-- until deleted, and those of a workflow that may yet run.
-- It gives each id, whether the job is that old, whether it may go, and whether it looks plain.
SELECT id, created_at < :before, CASE
    WHEN finished_at >= :before THEN false
    WHEN unique_key IS NOT NULL AND (
        SELECT until = 'deleted' AND job_id = job.id FROM pgqueue.unique_key WHERE key = job.unique_key
    ) THEN false
    WHEN workflow_id IS NOT NULL AND coalesce(
        (SELECT true FROM pgqueue.job AS other WHERE other.workflow_id = job.workflow_id LIMIT 1),
        (
            SELECT job.state <> 'dead' FROM pgqueue.history AS other
            WHERE other.workflow_id = job.workflow_id AND other.state = 'dead' LIMIT 1
        )
    ) THEN false
    ELSE true
END, NOT watched AND unique_key IS NULL AND parent_id IS NULL
FROM pgqueue.history AS job
WHERE state = :state AND queue = :queue AND @kind_after(:after_id)
ORDER BY kind, id LIMIT :limit

-- name: prune_plain_jobs
-- Most jobs have nothing but their row, so one statement can delete them. It stops at the first id
-- that has a note, an edge or a hook.
DELETE FROM pgqueue.history
WHERE @row_id @in_query(
    SELECT place FROM (
        SELECT @row_id AS place, id, finished_at, watched, unique_key, parent_id FROM pgqueue.history
        WHERE state = :state AND queue = :queue AND @kind_after(:after_id)
        ORDER BY kind, id LIMIT :limit
        @for(UPDATE SKIP LOCKED)
    ) AS job
    WHERE finished_at < :before AND NOT watched AND unique_key IS NULL AND parent_id IS NULL AND id < (
        SELECT coalesce(min(id), 9223372036854775807) FROM (
            SELECT (SELECT job_id FROM pgqueue.note WHERE job_id > :after_id ORDER BY job_id LIMIT 1) AS id
            UNION ALL
            SELECT (SELECT parent_id FROM pgqueue.edge WHERE parent_id > :after_id ORDER BY parent_id LIMIT 1)
            UNION ALL
            SELECT (SELECT child_id FROM pgqueue.edge WHERE child_id > :after_id ORDER BY child_id LIMIT 1)
            UNION ALL
            SELECT (SELECT job_id FROM pgqueue.failure WHERE job_id > :after_id ORDER BY job_id LIMIT 1)
        ) AS entangled
    )
)
RETURNING id

-- name: lock_prunable
-- Locks the jobs that may be pruned. It spares a job that is unwinding, a child whose parent may
-- run again, and a job that a live or dead one depends on. This is checked under the lock, since a
-- dependant may have been added a moment ago.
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

-- name: remove_history
DELETE FROM pgqueue.history WHERE id @in(:ids)
RETURNING id, state, queue, kind, watched, workflow_id, awaits, sequence, unique_key, parent_id

-- name: remove_notes
DELETE FROM pgqueue.note WHERE job_id @in(:ids)

-- name: remove_edges
DELETE FROM pgqueue.edge WHERE child_id @in(:ids)

-- name: mark_edges_checked
-- Records that the deleted parent did exist, so that its children are cancelled rather than dead.
UPDATE pgqueue.edge SET state = 'pending'
WHERE parent_id @in(:ids) AND state IN ('new', 'pending')
RETURNING parent_id

-- name: free_keys
-- It skips a key that a producer has locked, since that producer is usually taking it over.
DELETE FROM pgqueue.unique_key
WHERE key @in_query(
    SELECT (
        SELECT key FROM pgqueue.unique_key
        WHERE key = gone.stale AND job_id = gone.id
            AND (:always OR coalesce(expires_at <= pgqueue.now(), true))
        @for(UPDATE SKIP LOCKED)
    )
    FROM @rows(gone, stale text, id bigint)
)

-- name: remove_additions
DELETE FROM pgqueue.addition WHERE job_id @in(:ids)

-- name: lock_idle_workflows
-- A workflow whose row is locked is being extended.
SELECT id FROM pgqueue.workflow WHERE id @in(:ids) @for(UPDATE SKIP LOCKED)

-- name: remove_workflows
-- This is a separate statement from the lock, whose snapshot may be too old to show a job just
-- added.
DELETE FROM pgqueue.workflow AS workflow
WHERE id @in(:ids)
    AND (SELECT true FROM pgqueue.job WHERE workflow_id = workflow.id LIMIT 1) IS NULL
    AND (SELECT true FROM pgqueue.history WHERE workflow_id = workflow.id LIMIT 1) IS NULL

-- ==== upkeep/tidy.py ====

-- name: take_tally
DELETE FROM pgqueue.tally
WHERE @row_id @in_query(SELECT @row_id FROM pgqueue.tally LIMIT :limit @for(UPDATE SKIP LOCKED))
RETURNING at / 60000000 * 60000000, state, queue, kind, kept, ended, waited

-- name: add_totals
INSERT INTO pgqueue.total AS total (state, queue, kind, kept)
SELECT state, queue, kind, kept
FROM @rows(cell, state text, queue text, kind text, kept bigint)
WHERE true
ON CONFLICT (state, queue, kind) DO UPDATE SET kept = total.kept + excluded.kept

-- name: add_activity
-- Counts of ended runs add up. The backlog, under the state 'available', keeps its highest sample.
INSERT INTO pgqueue.activity AS activity (minute, queue, state, jobs, waited)
SELECT coalesce(minute, pgqueue.now() / 60000000 * 60000000), queue, state, jobs, waited
FROM @rows(cell, minute bigint, queue text, state text, jobs bigint, waited bigint)
WHERE true
ON CONFLICT (minute, queue, state) DO UPDATE SET
    jobs = CASE
        WHEN activity.state <> 'available' THEN activity.jobs + excluded.jobs
        WHEN excluded.jobs > activity.jobs THEN excluded.jobs
        ELSE activity.jobs
    END,
    waited = activity.waited + excluded.waited

-- name: expire_totals
DELETE FROM pgqueue.total WHERE kept = 0

-- name: expire_activity
-- Charts go back a day.
DELETE FROM pgqueue.activity WHERE minute < pgqueue.now() - 90000000000

-- name: expire_rescues
-- A job's timeline shows a crash for 30 days.
DELETE FROM pgqueue.rescue WHERE at < pgqueue.now() - 2592000000000

-- name: expire_endings
-- A worker is listed for a day, and kept beyond that for the timelines of its jobs.
DELETE FROM pgqueue.ended_worker AS ended
WHERE ended_at < pgqueue.now() - 86400000000
    AND (SELECT true FROM pgqueue.rescue WHERE worker_id = ended.id LIMIT 1) IS NULL

-- name: expire_orders
DELETE FROM pgqueue.worker_order
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.worker_order
    WHERE (SELECT true FROM pgqueue.worker WHERE id = worker_id) IS NULL @for(UPDATE SKIP LOCKED)
)

-- name: expire_starts
DELETE FROM pgqueue.rate_start
WHERE @row_id @in_query(
    SELECT @row_id FROM pgqueue.rate_start WHERE expires_at <= pgqueue.now() LIMIT :limit @for(UPDATE SKIP LOCKED)
)
RETURNING 1

-- name: lock_expired_keys
SELECT key FROM pgqueue.unique_key
WHERE expires_at <= pgqueue.now() AND (SELECT true FROM pgqueue.job WHERE id = job_id) IS NULL
    AND (SELECT unwinding FROM pgqueue.history WHERE id = job_id) IS NULL
LIMIT :limit @for(UPDATE SKIP LOCKED)

-- name: expire_keys
-- This is a separate statement from the lock, whose snapshot may be too old to show a key's new
-- job.
DELETE FROM pgqueue.unique_key
WHERE key @in(:keys) AND (SELECT true FROM pgqueue.job WHERE id = job_id) IS NULL
    AND (SELECT unwinding FROM pgqueue.history WHERE id = job_id) IS NULL
