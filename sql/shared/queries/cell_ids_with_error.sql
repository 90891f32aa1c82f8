SELECT id FROM pgqueue.history
WHERE state = :state AND queue = :queue AND @kind_before(:before_id)
    AND state <> 'completed' AND error = :error
ORDER BY kind DESC, id DESC LIMIT :limit
