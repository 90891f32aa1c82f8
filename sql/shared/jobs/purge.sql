-- name: parents_of
-- Adding 0 keeps the index on the parents from being chosen.
SELECT id, parent_id FROM pgqueue.job WHERE id @in(:ids) AND parent_id + 0 > 0
UNION ALL
SELECT * FROM (SELECT id, parent_id FROM pgqueue.history WHERE id @in(:ids) AND parent_id + 0 > 0 ORDER BY id) AS ended

-- name: unfinished_among
-- A failed job is not finished with while it waits for its children, or runs its undos.
SELECT id FROM pgqueue.job WHERE id @in(:ids)
UNION ALL
SELECT * FROM (SELECT id FROM pgqueue.history WHERE id @in(:ids) AND unwinding || '' <> '' ORDER BY id) AS ended

-- name: end_of_notes_page
SELECT job_id FROM pgqueue.note WHERE job_id > :after ORDER BY job_id LIMIT 1 OFFSET :size

-- name: tagged_calls
-- The tags of an undo or a message are inside its detail, which the caller reads.
SELECT job_id, name, CASE WHEN sort <> 'signal' THEN detail END FROM pgqueue.note AS note
WHERE job_id > :after AND job_id <= :up_to AND (
    sort = 'undo'
    OR signal IS NOT NULL AND (sort = 'message' OR (SELECT @has_tags(:tags) FROM pgqueue.signal WHERE key = note.signal))
)

-- name: orphaned_notes
SELECT job_id FROM (SELECT DISTINCT job_id FROM pgqueue.note WHERE job_id > :after AND job_id <= :up_to) AS noted
WHERE (SELECT true FROM pgqueue.history WHERE id @probe(job_id) ORDER BY id) IS NULL
    AND (SELECT true FROM pgqueue.job WHERE id @probe(job_id) ORDER BY id) IS NULL

-- name: tagged_signals
SELECT key, key FROM pgqueue.signal WHERE @has_tags(:tags) LIMIT :limit

-- name: erase_signals
DELETE FROM pgqueue.signal WHERE key @in(:ids) AND @has_tags(:tags)

-- name: tagged_messages
SELECT place, key FROM pgqueue.message WHERE @has_tags(:tags) LIMIT :limit

-- name: erase_messages
DELETE FROM pgqueue.message WHERE place @in(:ids) AND @has_tags(:tags)

-- name: stored_specs
SELECT name, spec FROM pgqueue.schedule WHERE name > :after AND next_at + 0 IS NOT NULL ORDER BY name LIMIT :limit

-- name: erase_schedules
DELETE FROM pgqueue.schedule WHERE name @in(:names) AND next_at IS NOT NULL

-- name: action_texts
SELECT id, target, outcome FROM pgqueue.action_log WHERE id < :before_id ORDER BY id DESC LIMIT :limit

-- name: rewrite_actions
UPDATE pgqueue.action_log AS logged
SET target = coalesce(new_target, target), outcome = coalesce(new_outcome, outcome)
FROM @rows(rewritten, entry bigint, new_target text, new_outcome text)
WHERE @join(logged.id, rewritten.entry)
