-- The tables that autovacuum may not truncate, and that are far larger than their rows need.
-- As in index_sizes, it errs towards "not hollow".
SELECT t.oid::regclass::text
FROM pg_class AS t
JOIN pg_namespace AS n ON n.oid = t.relnamespace
WHERE n.nspname = :schema AND t.relname = ANY(CAST(:tables AS name[]))
    AND pg_has_role(t.relowner, 'USAGE') AND t.reloptions @> '{vacuum_truncate=false}'
    AND pg_relation_size(t.oid) > :least
    AND pg_relation_size(t.oid) > :factor * greatest(t.reltuples, pg_stat_get_live_tuples(t.oid)) * (
        SELECT coalesce(28 + sum(avg_width * (1 - null_frac)), 2000) FROM pg_stats
        WHERE (schemaname, tablename) = (n.nspname, t.relname)
    )
