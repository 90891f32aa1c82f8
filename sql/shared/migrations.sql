-- name: durable_job
-- A job that has not completed, and is a child or an undo, or has reached a wait, a call or an undo.
SELECT id FROM pgqueue.job WHERE parent_id IS NOT NULL
UNION ALL
SELECT job_id FROM pgqueue.note
WHERE sort <> 'step'
    AND (SELECT true FROM pgqueue.history WHERE id @probe(job_id) AND state || '' = 'completed' ORDER BY id) IS NULL
LIMIT 1

-- name: any_mailbox
SELECT key FROM pgqueue.message WHERE taken_at IS NULL LIMIT 1

-- name: job_of_version_3
SELECT id FROM pgqueue.job AS job
WHERE (SELECT true FROM pgqueue.failure WHERE hook_id = job.id) OR (
    SELECT true FROM pgqueue.note
    WHERE job_id = job.id AND topic = 'step' AND (sort = 'message' OR sort = 'step' AND state <> 'done') LIMIT 1
)
LIMIT 1

-- name: schema_version
SELECT coalesce(max(version), 0) FROM pgqueue.migration

-- name: leased_workers
SELECT name FROM pgqueue.worker WHERE NOT lost AND expires_at >= pgqueue.now() ORDER BY id
