-- name: tags_to_index
SELECT id FROM pgqueue.job WHERE tags IS NOT NULL AND id > (SELECT coalesce(max(id), 0) FROM pgqueue.tag)
UNION ALL
SELECT id FROM pgqueue.history WHERE tags IS NOT NULL AND id > (SELECT coalesce(max(id), 0) FROM pgqueue.tag)
ORDER BY id LIMIT :limit

-- name: index_tags
-- A job whose list is empty gets a row too, since the highest id tells how far the index has come.
INSERT OR IGNORE INTO pgqueue.tag (tag, id)
SELECT coalesce(value, ''), job.id
FROM (
    SELECT id, tags FROM pgqueue.job WHERE id @in(:ids)
    UNION ALL
    SELECT id, tags FROM pgqueue.history WHERE id @in(:ids)
) AS job
LEFT JOIN json_each(job.tags)

-- name: indexed_jobs
-- The next ids in the index of tags, and whether each job has gone.
SELECT id, NOT (
    EXISTS (SELECT 1 FROM pgqueue.history WHERE id = tag.id)
    OR EXISTS (SELECT 1 FROM pgqueue.job WHERE id = tag.id)
)
FROM pgqueue.tag AS tag WHERE id > :after_id ORDER BY id LIMIT :limit

-- name: unindex_tags
DELETE FROM pgqueue.tag WHERE id @in(:ids)

-- name: rarest_tag
SELECT value FROM json_each(:tags)
ORDER BY (SELECT count(*) FROM (SELECT 1 FROM pgqueue.tag WHERE tag = value LIMIT :enough)) LIMIT 1

-- name: reindex_tags
-- A job that the index has not reached is left to the leader, which fills it in the order of the ids.
INSERT INTO pgqueue.tag (tag, id)
SELECT value, :id FROM json_each(:tags) WHERE :id <= (SELECT max(id) FROM pgqueue.tag)

-- name: tags_indexed_to
SELECT coalesce(max(id), 0) FROM pgqueue.tag
