SELECT job_id FROM pgqueue.cancellation
WHERE NOT coalesce(erase, false) AND (SELECT parent_id FROM pgqueue.job WHERE id @probe(job_id) ORDER BY id) @in(:ids)
