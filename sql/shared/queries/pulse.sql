SELECT
    pgqueue.now(),
    (SELECT counter FROM pgqueue.gate WHERE scope = 'rules' AND name = '2'),
    (SELECT true FROM pgqueue.cancellation LIMIT 1),
    (
        SELECT run_at FROM pgqueue.job @index(pgqueue.job_timer)
        WHERE state IN ('scheduled', 'retryable') ORDER BY run_at LIMIT 1
    ),
    coalesce(
        (SELECT id FROM pgqueue.settler_inbox ORDER BY id LIMIT 1),
        (SELECT job_id FROM pgqueue.signal_wait WHERE due_at <= pgqueue.now() ORDER BY due_at LIMIT 1)
    ),
    (SELECT next_at FROM pgqueue.schedule WHERE next_at IS NOT NULL AND NOT paused ORDER BY next_at LIMIT 1),
    (SELECT counter FROM pgqueue.gate WHERE scope = 'schedules' AND name = 'deleted'),
    (
        SELECT expires_at FROM pgqueue.job @index(pgqueue.job_expiry)
        WHERE expires_at IS NOT NULL AND state || '' <> 'running' ORDER BY expires_at LIMIT 1
    )
