-- Sought backwards, since the index entries of the children that ended come first.
SELECT 1 FROM pgqueue.job @index(pgqueue.job_parent) WHERE parent_id @probe(:id) AND name || '' = :name
ORDER BY parent_id DESC, id DESC LIMIT 1
