-- Those of a parent that has ended are its undos, or are being cancelled already.
SELECT id FROM pgqueue.job AS child @index(pgqueue.job_parent)
WHERE parent_id IS NOT NULL AND parent_id @in(:ids)
    AND (SELECT true FROM pgqueue.job WHERE id @probe(child.parent_id) ORDER BY id)
LIMIT :limit
