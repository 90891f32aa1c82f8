-- One snapshot, so that a job which is just moving between the tables is seen in one.
-- Children are sought backwards, since the index entries of those that ended come first.
SELECT
    id, state, wait,
    (
        SELECT true FROM pgqueue.job AS child @index(pgqueue.job_parent)
        WHERE child.parent_id @probe(job.id) AND child.name || '' = job.wait
        ORDER BY child.parent_id DESC, child.id DESC LIMIT 1
    ),
    NULL
FROM pgqueue.job AS job WHERE id @in(:ids)
UNION ALL
SELECT * FROM (
    SELECT id, state, NULL, CAST(NULL AS boolean), unwinding FROM pgqueue.history WHERE id @in(:ids) ORDER BY id
) AS ended
