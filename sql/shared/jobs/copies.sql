-- name: readers
-- Each job's parent with the name of its call, and its dependants and callbacks that have begun.
WITH source AS (
    SELECT id, parent_id, name, CAST(NULL AS bigint) AS workflow_id FROM pgqueue.job WHERE id @in(:ids)
    UNION ALL
    SELECT * FROM (SELECT id, parent_id, name, workflow_id FROM pgqueue.history WHERE id @in(:ids) ORDER BY id) AS ended
)
SELECT id, parent_id, name FROM source WHERE parent_id IS NOT NULL
UNION ALL
SELECT parent_id, child_id, NULL FROM pgqueue.edge
WHERE parent_id @in(:ids) AND coalesce(
    (SELECT true FROM pgqueue.history WHERE id @probe(child_id) ORDER BY id),
    (SELECT started_at IS NOT NULL FROM pgqueue.job WHERE id @probe(child_id) ORDER BY id)
)
UNION ALL
SELECT source.id, callback.id, NULL
FROM source, pgqueue.job AS callback
WHERE callback.workflow_id = source.workflow_id AND callback.started_at IS NOT NULL
    AND callback.name IN ('on_failure', 'on_finish', 'on_success') AND callback.awaits IS NOT NULL
    AND callback.workflow_id @in_query(SELECT workflow_id FROM source)
UNION ALL
SELECT source.id, callback.id, NULL
FROM source, pgqueue.history AS callback
WHERE callback.workflow_id = source.workflow_id AND callback.state IN ('completed', 'cancelled', 'dead')
    AND callback.name IN ('on_failure', 'on_finish', 'on_success') AND callback.awaits IS NOT NULL
    AND callback.workflow_id @in_query(SELECT workflow_id FROM source)

-- name: other_sources
-- Some other jobs that these readers have read. One of another kind might itself hold a copy.
SELECT id FROM (
    SELECT id FROM pgqueue.history WHERE parent_id @in(:ids)
    UNION ALL
    SELECT parent_id FROM pgqueue.edge WHERE child_id @in(:ids)
    UNION ALL
    SELECT id FROM pgqueue.history WHERE awaits IS NULL
        AND workflow_id @in_query(SELECT workflow_id FROM pgqueue.history WHERE id @in(:ids) AND coalesce(awaits, '') <> '')
) AS source
WHERE NOT (id @in(:erased)) AND NOT (id @in(:ids))
    AND (SELECT kind FROM pgqueue.history WHERE id @probe(source.id) ORDER BY id) IN (
        SELECT kind FROM pgqueue.history WHERE id @in(:erased)
    )
LIMIT :limit

-- name: ended_children
-- A hook counts as a child, since it has read its job.
SELECT id, parent_id, name FROM pgqueue.history @index(pgqueue.history_parent)
WHERE parent_id IS NOT NULL AND parent_id @in(:ids)
UNION ALL
SELECT hook_id, job_id, NULL FROM pgqueue.failure WHERE job_id @in(:ids)

-- name: job_values
SELECT id, kind, args, NULL, errors FROM pgqueue.job WHERE id @in(:ids)
UNION ALL
SELECT * FROM (SELECT id, kind, args, output, errors FROM pgqueue.history WHERE id @in(:ids) ORDER BY id) AS ended

-- name: lock_results
SELECT id, kind, args, output, errors, error IS NOT NULL
FROM pgqueue.history WHERE id @in(:ids) ORDER BY id @for(UPDATE)

-- name: rewrite_results
UPDATE pgqueue.history AS job
SET args = coalesce(new_args, args), output = coalesce(new_output, output),
    errors = coalesce(new_errors, errors), error = coalesce(new_error, error)
FROM @rows(given, job_id bigint, new_args text, new_output text, new_errors text, new_error text)
WHERE @join(job.id, given.job_id)

-- name: mark_args_erased
-- The note refuses a retry, until an operator gives the job new args.
INSERT INTO pgqueue.note (job_id, topic, name, sort, state, body)
SELECT id, 'erased', '', 'args', 'erased', '' FROM pgqueue.history WHERE id @in(:ids) AND state || '' <> 'completed'
ON CONFLICT (job_id, topic, name) DO NOTHING

-- name: all_notes
SELECT job_id, topic, name, sort, state, detail, signal, body FROM pgqueue.note
WHERE job_id @in(:ids) AND topic NOT IN ('blocked', 'erased')

-- name: rewrite_notes
UPDATE pgqueue.note AS note SET body = given.body, state = given.state, detail = given.detail
FROM @rows(given, job_id bigint, topic text, name text, body text, state text, detail text)
WHERE @join(note.job_id, given.job_id) AND note.topic || '' = given.topic AND note.name = given.name
