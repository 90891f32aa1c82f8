UPDATE pgqueue.history
SET args = coalesce(:args, args), queue = coalesce(:queue, queue), priority = coalesce(:priority, priority),
    max_attempts = coalesce(:max_attempts, max_attempts),
    tags = CASE WHEN :has_tags THEN :tags ELSE tags END, meta = CASE WHEN :has_meta THEN :meta ELSE meta END,
    run_at = coalesce(:run_at, pgqueue.now() + :delay, run_at)
WHERE id = :id
