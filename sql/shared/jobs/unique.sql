-- name: with_keys_locked
-- The final jobs that have no key to free, or whose key can be locked without waiting.
SELECT id FROM pgqueue.history AS job
WHERE id @in(:ids) AND (
    (SELECT true FROM pgqueue.unique_key WHERE key = job.unique_key AND job_id = job.id) IS NULL
    OR (SELECT true FROM pgqueue.unique_key WHERE key = job.unique_key @for(UPDATE SKIP LOCKED))
)

-- name: lock_plain_keys_and_wait
SELECT key FROM pgqueue.unique_key WHERE key @in(:keys) ORDER BY key @for(UPDATE)

-- name: key_holders
-- One snapshot, so that a job which is just moving to the history is seen on one side.
-- A job that is being undone counts as one that has started.
SELECT
    key, job_id, until, coalesce(expires_at > pgqueue.now(), false),
    coalesce(
        (SELECT started_at IS NULL FROM pgqueue.job WHERE id = job_id),
        (SELECT false FROM pgqueue.history WHERE id = job_id AND coalesce(unwinding, '') IN ('undo', 'undoing'))
    ),
    (SELECT state FROM pgqueue.history WHERE id = job_id)
FROM pgqueue.unique_key
WHERE key @in(:keys)
    AND (:keyed OR NOT EXISTS (SELECT 1 FROM pgqueue.encryption WHERE name = 'secret'))

-- name: drop_keys
DELETE FROM pgqueue.unique_key WHERE key @in(:keys)

-- name: insert_key
-- DO NOTHING leaves an existing key unlocked, so duplicates of a busy key do not wait for each
-- other.
INSERT INTO pgqueue.unique_key (key, job_id, until, expires_at, basis)
SELECT :key, :id, :until, pgqueue.now() + :period, :basis
WHERE :keyed OR NOT EXISTS (SELECT 1 FROM pgqueue.encryption WHERE name = 'secret')
ON CONFLICT DO NOTHING
RETURNING job_id

-- name: insert_or_lock_keys
-- Every key, new or not, is locked here and in order, so that two calls cannot deadlock over
-- what they go on to take. An update that is ruled out still locks its row.
INSERT INTO pgqueue.unique_key (key, job_id, until, expires_at, basis)
SELECT key, CAST(CAST(value AS text) AS bigint), :until, (SELECT pgqueue.now() + :period), :basis
FROM json_each(:ids)
WHERE :keyed OR NOT EXISTS (SELECT 1 FROM pgqueue.encryption WHERE name = 'secret')
ON CONFLICT (key) DO UPDATE SET job_id = excluded.job_id WHERE false
RETURNING job_id

-- name: take_over_keys
-- A compare-and-set on the holder: of two producers that both found the key free, one wins.
UPDATE pgqueue.unique_key AS taken
SET job_id = wanted.new_id, until = wanted.new_until, expires_at = pgqueue.now() + wanted.period,
    basis = wanted.new_basis
FROM @rows(wanted,
    stale text, old_id bigint, new_id bigint, new_until text, period bigint, new_basis text
)
WHERE @join(taken.key, wanted.stale) AND taken.job_id = wanted.old_id
RETURNING job_id

-- name: replace_duplicates
UPDATE pgqueue.job AS job
SET args = twin.new_args,
    run_at = coalesce(twin.new_run_at, pgqueue.now() + twin.new_delay),
    state = CASE
        WHEN job.state = 'pending' THEN 'pending'
        WHEN coalesce(twin.new_run_at, pgqueue.now() + twin.new_delay) > pgqueue.now() THEN 'scheduled'
        ELSE 'available'
    END,
    expires_at = coalesce(twin.new_expires_at, CASE
        WHEN job.state <> 'pending' THEN coalesce(twin.new_run_at, pgqueue.now() + twin.new_delay) + twin.new_expires_after
    END),
    expires_after = CASE WHEN job.state = 'pending' THEN twin.new_expires_after END
FROM @rows(twin, job_id bigint, new_args text, new_run_at bigint, new_delay bigint, new_expires_at bigint, new_expires_after bigint)
WHERE @join(job.id, twin.job_id) AND job.started_at IS NULL
RETURNING id

-- name: lock_unstarted_duplicates
-- Claims skip a locked row, so the job starts only once the transaction that enqueued it again has
-- ended.
SELECT id FROM pgqueue.job WHERE id @in(:ids) AND started_at IS NULL ORDER BY id @for(SHARE)
