-- name: plain_additions
SELECT DISTINCT digest FROM pgqueue.addition WHERE job_id = :id AND digest < 'h'

-- name: hide_additions
UPDATE pgqueue.addition SET digest = hidden FROM @rows(given, plain text, hidden text)
WHERE job_id = :id AND digest @probe(plain)

-- name: additions
SELECT digest, added_id FROM pgqueue.addition WHERE job_id = :id AND digest @in(:digests) AND run <> :run

-- name: record_additions
INSERT INTO pgqueue.addition (job_id, digest, added_id, run)
SELECT CAST(:id AS bigint), digest, added, CAST(:run AS text) FROM @rows(given, digest text, added bigint)
WHERE true
ON CONFLICT (job_id, digest, added_id) DO UPDATE SET run = excluded.run
