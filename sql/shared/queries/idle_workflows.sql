-- Those of the workflows that have no member but pending ones, and none of these stopped at a wait.
-- Members are sought backwards, since the index entries of those that ended come first.
SELECT workflow FROM @rows(given, workflow bigint)
WHERE (
    SELECT true FROM pgqueue.job
    WHERE workflow_id = workflow AND awaits IS NULL AND (state || '' <> 'pending' OR coalesce(wait, '') <> '')
    ORDER BY name DESC LIMIT 1
) IS NULL
