-- name: send_test_notice
-- A role that may only read may still do this.
SELECT pg_notify('pgqueue.jobs', '') IS NOT NULL

-- name: sees_sessions
-- A shared server may deny these views, or the function behind them.
SELECT bool_and(has_table_privilege(view, 'SELECT'))
    AND has_function_privilege('pg_stat_get_activity(integer)', 'EXECUTE')
FROM unnest(CAST(:views AS text[])) AS view

-- name: old_snapshots
-- Whatever holds vacuum back. Another role's times are hidden, so there the age in transactions
-- decides. A session's query is left out, since it may hold a password. So is a session that waits
-- for a lock, since blockers names the one to end.
SELECT 'session', pid::text, concat_ws(', ', usename, nullif(application_name, ''), state),
    date_part('epoch', statement_timestamp() - xact_start)
FROM pg_stat_activity
WHERE pid <> pg_backend_pid()
    AND (backend_xid IS NOT NULL OR backend_xmin IS NOT NULL AND coalesce(datname, current_database()) = current_database())
    AND usename IS NOT NULL
    AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
    AND pid <> ALL(CAST(:blocked AS integer[]))
    AND coalesce(
        xact_start < statement_timestamp() - make_interval(secs => :seconds),
        greatest(age(backend_xmin), age(backend_xid)) > :transactions
    )
UNION ALL
SELECT 'prepared', quote_literal(gid), owner::text, date_part('epoch', statement_timestamp() - prepared)
FROM pg_prepared_xacts
WHERE prepared < statement_timestamp() - make_interval(secs => :seconds)
UNION ALL
SELECT 'slot', quote_literal(slot_name), slot_type, NULL
FROM pg_replication_slots
WHERE age(xmin) > :transactions
ORDER BY 4 DESC
LIMIT 5

-- name: blockers
-- Each session at the head of a chain of long waits for locks, once for each session behind it,
-- longest wait first. Every role may see locks and their times. Process 0 is a prepared transaction.
WITH RECURSIVE waiting AS MATERIALIZED (
    SELECT pid, waitstart, pg_blocking_pids(pid) AS blocked_by
    FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE NOT granted AND datname = current_database()
), chain AS (
    SELECT pid AS waiter, waitstart, unnest(blocked_by) AS pid FROM waiting
    WHERE waitstart < statement_timestamp() - make_interval(secs => :seconds)
    UNION
    SELECT waiter, chain.waitstart, unnest(blocked_by) FROM chain JOIN waiting USING (pid)
)
SELECT pid, concat_ws(', ', usename, nullif(application_name, ''), state), waiter,
    date_part('epoch', statement_timestamp() - waitstart)
FROM chain LEFT JOIN pg_stat_activity USING (pid)
WHERE pid NOT IN (SELECT pid FROM waiting)
ORDER BY waitstart

-- name: unvacuumed_tables
-- A busy queue always has many dead rows, so they matter only once vacuum has stopped coming.
SELECT relid::regclass::text, pg_table_size(relid), n_live_tup::float8 / (n_live_tup + n_dead_tup)
FROM pg_stat_user_tables
WHERE schemaname = :schema AND relname = ANY(CAST(:tables AS name[]))
    AND n_dead_tup > greatest(100000, 3 * n_live_tup)
    AND coalesce(greatest(last_vacuum, last_autovacuum), '-infinity') < statement_timestamp() - interval '10 minutes'

-- name: rebuild_leftovers
-- What an interrupted REINDEX CONCURRENTLY leaves behind. One that is under way looks the same.
SELECT i.indexrelid::regclass::text
FROM pg_index AS i
JOIN pg_class AS t ON t.oid = i.indrelid
JOIN pg_namespace AS n ON n.oid = t.relnamespace
JOIN pg_class AS c ON c.oid = i.indexrelid
WHERE n.nspname = :schema AND t.relname = ANY(CAST(:tables AS name[]))
    AND NOT i.indisvalid AND c.relname ~ '_cc(new|old)[0-9]*$'
    AND pg_has_role(t.relowner, 'USAGE')
    AND NOT EXISTS (
        SELECT FROM pg_stat_progress_create_index AS p
        WHERE p.datname = current_database() AND coalesce(p.relid, t.oid) = t.oid
    )

-- name: hollow_tables
-- The tables that are far larger than their rows need, with both sizes. As in index_sizes, it errs
-- towards "not hollow". The history is costly to vacuum, and its end empties only as jobs are pruned,
-- so it and the tables that grow with it are left for an hour after each try.
SELECT t.oid::regclass::text, size, needed::bigint
FROM pg_class AS t
JOIN pg_namespace AS n ON n.oid = t.relnamespace,
pg_relation_size(t.oid) AS size,
LATERAL (
    SELECT greatest(t.reltuples, pg_stat_get_live_tuples(t.oid))
        * coalesce(28 + sum(avg_width * (1 - null_frac)) + (
            -- The columns of a job's data have no statistics. No row has more than four times this.
            SELECT 500 * least(count(*), 1) FROM pg_attribute
            WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped AND attstattarget = 0
        ), 2000) AS needed
    FROM pg_stats WHERE (schemaname, tablename) = (n.nspname, t.relname)
) AS contents
WHERE n.nspname = :schema AND t.relname = ANY(CAST(:tables AS name[]))
    AND pg_has_role(t.relowner, 'USAGE') AND size > :least AND size > :factor * needed
    AND NOT (
        t.relname IN ('history', 'note', 'unique_key', 'edge')
        AND coalesce(pg_stat_get_last_vacuum_time(t.oid) > statement_timestamp() - interval '1 hour', false)
    )

-- name: sampled_columns
-- The columns of jobs' data whose statistics migration 3 could not clear, each with the names and
-- definitions of its indexes. Only a role that may read a column sees its statistics.
SELECT t.oid::regclass::text, a.attname::text, (
    SELECT json_object_agg(c.oid::regclass::text, pg_get_indexdef(c.oid))::text
    FROM pg_class AS c
    WHERE c.relkind = 'i' AND c.oid IN (SELECT objid FROM pg_depend WHERE (refobjid, refobjsubid) = (t.oid, a.attnum))
)
FROM pg_class AS t
JOIN pg_namespace AS n ON n.oid = t.relnamespace
JOIN pg_attribute AS a ON a.attrelid = t.oid
WHERE n.nspname = :schema AND t.relname = ANY(CAST(:tables AS name[])) AND a.attstattarget = 0
    AND EXISTS (SELECT FROM pg_stats AS s WHERE (s.schemaname, s.tablename, s.attname) = (n.nspname, t.relname, a.attname))
ORDER BY 1, 2

-- name: index_sizes
-- Each B-tree's size, and what its table's rows would need. It reads only the catalogue, and errs
-- towards "not bloated": the larger row count wins, and a column of unknown width counts as wide.
-- The last column tells whether INSERT ... ON CONFLICT relies on it.
SELECT i.indexrelid::regclass::text,
    coalesce(pg_relation_size(i.indexrelid), 0),
    (greatest(t.reltuples, pg_stat_get_live_tuples(t.oid)) * (
        SELECT 20 + sum(coalesce(s.avg_width, nullif(a.attlen, -1), CASE a.attname WHEN 'error' THEN 200 ELSE 64 END))
        FROM pg_attribute AS a
        LEFT JOIN pg_stats AS s
            ON (s.schemaname, s.tablename, s.attname) = (n.nspname, t.relname, a.attname)
        WHERE a.attrelid = i.indexrelid
    ))::bigint,
    pg_has_role(t.relowner, 'USAGE'),
    i.indisunique AND t.relname NOT IN ('job', 'history', 'settler_inbox')
FROM pg_index AS i
JOIN pg_class AS t ON t.oid = i.indrelid
JOIN pg_namespace AS n ON n.oid = t.relnamespace
JOIN pg_class AS c ON c.oid = i.indexrelid
JOIN pg_am AS am ON am.oid = c.relam
WHERE n.nspname = :schema AND t.relname = ANY(CAST(:tables AS name[]))
    AND i.indisvalid AND am.amname = 'btree'
    AND pg_relation_size(i.indexrelid) > :least

-- name: has_standby
-- A standby that is connected, or that has a slot and may come back. A subscriber to logical
-- replication is no standby, since it replays no locks. Every role may see these columns.
SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_type = 'physical') OR EXISTS (
    SELECT FROM pg_stat_replication AS sender
    WHERE NOT EXISTS (SELECT FROM pg_replication_slots WHERE active_pid = sender.pid)
)

-- name: record_highest_ids
INSERT INTO pgqueue.highest_id AS highest (name, id)
SELECT name, id FROM unnest(ARRAY['job', 'worker', 'workflow']) AS name,
    pg_sequence_last_value(CAST('pgqueue.' || name || '_id' AS regclass)) AS id
WHERE id IS NOT NULL
ON CONFLICT (name) DO UPDATE SET id = excluded.id WHERE excluded.id > highest.id
