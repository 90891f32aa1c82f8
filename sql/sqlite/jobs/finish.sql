-- name: archive_completed
INSERT INTO pgqueue.history (
    id, created_at, run_at, priority, attempt, max_attempts, crashes, watched, state, queue, grp, kind,
    worker_id, claim, started_at, first_due_at, args, tags, meta, errors, unique_key, sequence,
    workflow_id, name, awaits, expires_at, parent_id, snoozes, finished_at
)
SELECT
    id, created_at, run_at, priority, attempt, max_attempts, 0, watched, 'completed', queue, grp,
    kind, worker_id, claim, started_at, first_due_at, args, tags, meta, errors, unique_key,
    sequence, workflow_id, name, awaits, expires_at, parent_id, snoozes, pgqueue.now()
FROM pgqueue.job WHERE id @in(:ids)

-- name: completable
-- Jobs that must outlive a queue's "keep nothing", or that are to be erased, are left to finish.
SELECT count(*), json_group_array(id), max(watched OR parent_id IS NOT NULL) FROM pgqueue.job
WHERE id @in(:ids) AND worker_id = :worker AND claim = :claim
    AND (:keep OR (NOT watched AND coalesce(unique_key, parent_id, wait) IS NULL))
    AND id NOT IN (SELECT job_id FROM pgqueue.cancellation WHERE erase)

-- name: post_completed
INSERT INTO pgqueue.settler_inbox (job_id, workflow_id, sequence, durable_id)
SELECT id, CASE WHEN awaits IS NULL THEN workflow_id END, sequence, NULL FROM pgqueue.job
WHERE id @in(:ids) AND watched
UNION ALL
SELECT DISTINCT NULL, NULL, NULL, parent_id + 0 FROM pgqueue.job WHERE id @in(:ids) AND parent_id + 0 > 0

-- name: save_output
UPDATE pgqueue.history SET output = :output WHERE id = :id

-- name: tally_completed
INSERT INTO pgqueue.tally (at, state, queue, kind, kept, ended, waited)
SELECT pgqueue.now(), 'completed', queue, kind, count(*) * :keep, count(*), sum((started_at - run_at) / 1000)
FROM pgqueue.job WHERE id @in(:ids) GROUP BY queue, kind
