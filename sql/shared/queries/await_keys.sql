-- A period's key counts as held once its job is gone, so a delete must be able to remove it.
-- Keys are locked before jobs and in order, as producers do.
SELECT key FROM pgqueue.unique_key
WHERE key @in_query(
    SELECT unique_key FROM pgqueue.job WHERE id @in(:ids) AND unique_key IS NOT NULL
    UNION ALL
    SELECT unique_key FROM pgqueue.history WHERE id @in(:ids) AND unique_key IS NOT NULL
) AND job_id @in(:ids) AND coalesce(expires_at > pgqueue.now(), false)
ORDER BY key
@for(UPDATE)
