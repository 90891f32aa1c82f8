-- A compare-and-set on the holder: of two producers that both found the key free, one wins.
UPDATE pgqueue.unique_key AS taken
SET job_id = wanted.new_id, until = wanted.new_until, expires_at = pgqueue.now() + wanted.period,
    basis = wanted.new_basis
FROM @rows(wanted,
    stale text, old_id bigint, new_id bigint, new_until text, period bigint, new_basis text
)
WHERE @join(taken.key, wanted.stale) AND taken.job_id = wanted.old_id
RETURNING job_id
