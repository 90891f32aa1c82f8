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
