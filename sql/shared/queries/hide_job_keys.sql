UPDATE pgqueue.job SET unique_key = hidden FROM @rows(given, holder bigint, hidden text)
WHERE id @probe(holder)
