SELECT missing_key, substr(args, 1, :header) FROM pgqueue.job WHERE id = :id
