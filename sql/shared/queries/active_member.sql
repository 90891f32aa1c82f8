-- Sought backwards, since the index entries of the members that ended come first.
SELECT 1 FROM pgqueue.job WHERE workflow_id = :workflow AND awaits IS NULL AND (state || '' <> 'pending' OR coalesce(wait, '') <> '')
ORDER BY name DESC LIMIT 1
