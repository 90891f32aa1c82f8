INSERT INTO pgqueue.addition (job_id, digest, added_id, run)
SELECT CAST(:id AS bigint), digest, added, CAST(:run AS text) FROM @rows(given, digest text, added bigint)
WHERE true
ON CONFLICT (job_id, digest, added_id) DO UPDATE SET run = excluded.run
