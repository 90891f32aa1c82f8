-- Jobs that must outlive a queue's "keep nothing", or that are to be erased, are left to finish.
SELECT count(*), json_group_array(id), max(watched) FROM pgqueue.job
WHERE id @in(:ids) AND worker_id = :worker AND claim = :claim
    AND (:keep OR (NOT watched AND unique_key IS NULL))
    AND id NOT IN (SELECT job_id FROM pgqueue.cancellation WHERE erase)
