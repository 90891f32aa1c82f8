-- As insert_plain_job, where the commit follows at once, so that the notice need not wait for it.
SELECT
    pgqueue.insert_plain_job(:kind, :queue, :priority, :group, :max_attempts, :args, :tags, :meta, ''),
    pgqueue.notify(:queue, pgqueue.now() || ' ' || :notice)
