-- name: limit_idling
-- The server ends the session, and so frees its locks, if it waits this long for a statement.
SELECT set_config('idle_in_transaction_session_timeout', :milliseconds, true)

-- name: swap_lock_timeout
-- Returns the limit that was in force.
SELECT current_setting('lock_timeout'), set_config('lock_timeout', :limit, true)

-- name: undo_ticks
-- On SQLite the one writer never waits for a row, so no tick is undone.
ROLLBACK TO ticks
