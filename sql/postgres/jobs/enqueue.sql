-- name: announce
SELECT count(pgqueue.announce(queue, lane)) FROM @rows(notice, queue text, lane text)

-- name: insert_jobs
-- A column comes as one value for all jobs, or as a line for each, which is the cheapest form to
-- build and to split. Names and compact JSON hold no line end. Ids rise in the order of the lines.
-- In a select list, unnest streams its rows; in FROM, it would store each column's first.
WITH inserted AS (
    INSERT INTO pgqueue.job (
        id, args, unique_key, kind, queue, priority, grp, max_attempts, tags, meta, sequence,
        workflow_id, name, awaits, parent_id, watched, created_at, run_at, expires_at, expires_after,
        state
    )
    SELECT
        coalesce(id::bigint, nextval('pgqueue.job_id')), args, key,
        coalesce(kind, :kind), coalesce(queue, :queue), coalesce(priority::integer, :priority),
        coalesce(grp, :group, ''), coalesce(max_attempts::integer, :max_attempts),
        coalesce(tags, :tags), coalesce(meta, :meta), coalesce(sequence, :sequence),
        CAST(:workflow_id AS bigint), coalesce(name, :name), coalesce(awaits, :awaits),
        coalesce(parent_id::bigint, :parent_id),
        CAST(:workflow_id AS bigint) IS NOT NULL OR coalesce(sequence, :sequence) IS NOT NULL,
        now, due,
        coalesce(expires_at::bigint, :expires_at, CASE WHEN NOT is_pending THEN due + lifetime END),
        CASE WHEN is_pending THEN lifetime END,
        CASE
            WHEN is_pending THEN 'pending'
            WHEN due > now THEN 'scheduled'
            ELSE 'available'
        END
    FROM (
        SELECT
            unnest(string_to_array(:each_id, E'\n')) AS id,
            unnest(string_to_array(:each_args, E'\n')) AS args,
            unnest(string_to_array(:each_key, E'\n', '')) AS key,
            unnest(string_to_array(:each_kind, E'\n')) AS kind,
            unnest(string_to_array(:each_queue, E'\n')) AS queue,
            unnest(string_to_array(:each_priority, E'\n')) AS priority,
            unnest(string_to_array(:each_group, E'\n')) AS grp,
            unnest(string_to_array(:each_max_attempts, E'\n')) AS max_attempts,
            unnest(string_to_array(:each_delay, E'\n')) AS delay,
            unnest(string_to_array(:each_run_at, E'\n', '')) AS run_at,
            unnest(string_to_array(:each_tags, E'\n', '')) AS tags,
            unnest(string_to_array(:each_meta, E'\n', '')) AS meta,
            unnest(string_to_array(:each_sequence, E'\n', '')) AS sequence,
            unnest(string_to_array(:each_name, E'\n', '')) AS name,
            unnest(string_to_array(:each_awaits, E'\n', '')) AS awaits,
            unnest(string_to_array(:each_pending, E'\n')) AS pending,
            unnest(string_to_array(:each_expires_at, E'\n', '')) AS expires_at,
            unnest(string_to_array(:each_expires_after, E'\n', '')) AS expires_after,
            unnest(string_to_array(:each_parent_id, E'\n', '')) AS parent_id
    ) AS line,
    LATERAL (SELECT (SELECT pgqueue.now()) AS now) AS clock,
    LATERAL (
        SELECT coalesce(run_at::bigint, :run_at, now + coalesce(delay::bigint, :delay)) AS due,
            coalesce(pending::boolean, :pending) AS is_pending,
            coalesce(expires_after::bigint, :expires_after) AS lifetime
    ) AS timing
    RETURNING id, run_at, state
)
SELECT array_to_json(array_agg(id))::text, min(run_at) FILTER (WHERE state = 'available')
FROM inserted

-- name: insert_plain_job
-- The usual enqueue. It is a function so that its plan is kept even where statements are not
-- prepared: under Django, and behind a pooler.
SELECT pgqueue.insert_job(
    :kind, :queue, :priority, :group, :max_attempts, :args, :tags, :meta,
    :delay, :run_at, :expires_at, :expires_after, :lane, :commits
)

-- name: reserve_ids
SELECT array_to_json(array_agg(nextval('pgqueue.job_id')))::text FROM generate_series(1, :count)
