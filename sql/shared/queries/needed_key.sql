SELECT missing_key, substr(args, 1, CAST(:header AS integer)) FROM pgqueue.job WHERE id = :id
