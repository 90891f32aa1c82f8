-- name: file
-- The path is empty for a database in memory.
SELECT file, journal_mode, sqlite_version() FROM pragma_database_list, pragma_journal_mode
WHERE name = 'main'

-- name: checkpoint
-- Waits for nobody. It returns how many pages the log has, and how many could be copied out.
PRAGMA wal_checkpoint(PASSIVE)

-- name: file_size
-- The file's bytes, and those in use. It reads only the header.
SELECT page_count * page_size, (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size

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

-- name: record_highest_ids
INSERT INTO pgqueue.highest_id AS highest (name, id)
SELECT tables.name, seq FROM pgqueue.next_id AS tables JOIN sqlite_sequence AS counter
WHERE counter.name = 'pgqueue.' || tables.name
ON CONFLICT (name) DO UPDATE SET id = excluded.id WHERE excluded.id > highest.id
