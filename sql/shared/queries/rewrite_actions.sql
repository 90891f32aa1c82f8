UPDATE pgqueue.action_log AS logged
SET target = coalesce(new_target, target), outcome = coalesce(new_outcome, outcome)
FROM @rows(rewritten, entry bigint, new_target text, new_outcome text)
WHERE @join(logged.id, rewritten.entry)
