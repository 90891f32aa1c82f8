-- The next ids in the index of tags, and whether each job has gone.
SELECT id, NOT (
    EXISTS (SELECT 1 FROM pgqueue.history WHERE id = tag.id)
    OR EXISTS (SELECT 1 FROM pgqueue.job WHERE id = tag.id)
)
FROM pgqueue.tag AS tag WHERE id > :after_id ORDER BY id LIMIT :limit
