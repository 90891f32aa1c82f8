UPDATE pgqueue.action_log AS logged SET target = new_target, outcome = new_outcome
FROM @rows(rewritten, entry bigint, new_target text, new_outcome text)
WHERE logged.id @probe(rewritten.entry)
