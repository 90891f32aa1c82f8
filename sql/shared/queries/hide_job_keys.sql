UPDATE pgqueue.job SET unique_key = hidden FROM @rows(given, holder bigint, hidden text)
WHERE @join(id, holder)
