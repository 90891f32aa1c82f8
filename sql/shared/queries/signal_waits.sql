-- One snapshot, so that a wait times out only if its signal cannot be seen at that moment.
SELECT
    job_id, wanted.key, due_at <= (SELECT pgqueue.now()), sent.id, @bytes(sent.payload)
FROM pgqueue.signal_wait AS wanted
LEFT JOIN pgqueue.signal AS sent ON sent.key @probe(wanted.key)
WHERE job_id @in(:ids)
