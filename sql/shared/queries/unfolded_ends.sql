SELECT min(at), state, kind, CAST(sum(ended) AS bigint) FROM pgqueue.tally
WHERE at >= :since AND coalesce(kind = :kind, true)
GROUP BY at / :step, state, kind
