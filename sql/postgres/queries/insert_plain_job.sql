-- The usual enqueue. It is a function so that its plan is kept even where statements are not
-- prepared: under Django, and behind a pooler.
SELECT pgqueue.insert_job(
    :kind, :queue, :priority, :group, :max_attempts, :args, :tags, :meta,
    :delay, :run_at, :expires_at, :expires_after, :lane, :commits
)
