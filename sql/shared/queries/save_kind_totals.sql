UPDATE pgqueue.kind_total SET latest = new_latest, counts = new_counts
FROM @rows(given, name text, new_latest bigint, new_counts text)
WHERE kind @probe(name)
