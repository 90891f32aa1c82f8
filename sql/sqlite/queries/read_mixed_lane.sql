-- What a claim will return. SQLite keeps no dead index entries, so it needs no position to begin at.
SELECT run_at, id, :n, attempt + 1, max_attempts, args, crashes, first_due_at, tags, meta, workflow_id,
    expires_at, kind
FROM pgqueue.job INDEXED BY pgqueue.job_turn
WHERE state = 'available' AND queue = :queue AND priority = :priority AND grp = :group
    AND run_at <= pgqueue.now()
ORDER BY run_at, id
