UPDATE pgqueue.addition SET digest = hidden FROM @rows(given, plain text, hidden text)
WHERE job_id = :id AND digest @probe(plain)
