SELECT id FROM pgqueue.history
WHERE state = :state AND queue = :queue AND @kind_before(:before_id)
ORDER BY kind DESC, id DESC LIMIT :limit
