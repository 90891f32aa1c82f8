-- About 500 pages, whatever the size of the table. Neighbouring rows are alike, so a few of each
-- page tell as much as all of them.
WITH size AS (
    SELECT greatest(pg_relation_size('pgqueue.job') / 8192, 1) AS pages
), sample AS (
    SELECT least(100, 100.0 * 500 / pages) AS percent, least(pages / 100 + 1, 8) AS one_in FROM size
)
SELECT
    state, queue, kind, CASE WHEN :by_group THEN grp END,
    (count(*) * (SELECT one_in * 100 / percent FROM sample))::bigint
FROM pgqueue.job TABLESAMPLE SYSTEM ((SELECT percent FROM sample)) REPEATABLE (0)
WHERE mod(hashint8(id), (SELECT one_in FROM sample)) = 0
GROUP BY 1, 2, 3, 4
