-- Jobs that must outlive a queue's "keep nothing", or that are to be erased, are left to finish.
SELECT count(*), json_group_array(id), max(watched OR parent_id IS NOT NULL) FROM pgqueue.job
WHERE id @in(:ids) AND worker_id = :worker AND claim = :claim
    AND (:keep OR (NOT watched AND coalesce(unique_key, parent_id, wait) IS NULL))
    AND id NOT IN (SELECT job_id FROM pgqueue.cancellation WHERE erase)
