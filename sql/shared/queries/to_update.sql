SELECT
    id, state, queue, kind, grp, attempt, args,
    (SELECT true FROM pgqueue.note WHERE job_id = job.id AND topic = 'step' LIMIT 1),
    unique_key IS NOT NULL, (SELECT basis FROM pgqueue.unique_key WHERE key = job.unique_key)
FROM (
    SELECT id, state, queue, kind, grp, attempt, args, unique_key FROM pgqueue.job WHERE id = :id
    UNION ALL
    SELECT id, state, queue, kind, grp, attempt, args, unique_key FROM pgqueue.history WHERE id = :id
) AS job
