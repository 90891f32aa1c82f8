SELECT id FROM pgqueue.history
WHERE state = :state AND queue = :queue AND kind >= :kind AND (kind, id) < (:kind, :before_id)
ORDER BY kind DESC, id DESC LIMIT :limit
