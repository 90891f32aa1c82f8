-- The total comes last, as if it were a mark in the far future.
SELECT at, counts FROM pgqueue.kind_mark WHERE kind = :kind AND at >= :since
UNION ALL
SELECT 9223372036854775807, counts FROM pgqueue.kind_total WHERE kind = :kind
ORDER BY 1
