-- The path is empty for a database in memory.
SELECT file, journal_mode, sqlite_version() FROM pragma_database_list, pragma_journal_mode
WHERE name = 'main'
