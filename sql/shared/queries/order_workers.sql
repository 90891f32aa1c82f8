-- Apart from the worker's row, so that an open transaction cannot keep a lease from being renewed.
INSERT INTO pgqueue.worker_order (worker_id, wanted)
SELECT id, :wanted FROM pgqueue.worker WHERE NOT lost AND (:all OR id = :worker) ORDER BY id
ON CONFLICT (worker_id, wanted) DO UPDATE SET wanted = excluded.wanted
RETURNING worker_id
