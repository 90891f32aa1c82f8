-- Each B-tree's size, and what its table's rows would need. It reads only the catalogue, and errs
-- towards "not bloated": the larger row count wins, and a column of unknown width counts as wide.
-- The last column tells whether INSERT ... ON CONFLICT relies on it.
SELECT i.indexrelid::regclass::text,
    coalesce(pg_relation_size(i.indexrelid), 0),
    (greatest(t.reltuples, pg_stat_get_live_tuples(t.oid)) * (
        SELECT 20 + sum(coalesce(s.avg_width, nullif(a.attlen, -1), 64))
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
