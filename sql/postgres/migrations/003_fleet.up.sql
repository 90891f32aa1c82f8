-- Every lock is taken here, all or none. Each wait is far shorter than deadlock_timeout, so this
-- gives way to the application's transactions, and never makes one of them a deadlock's victim.
-- Enqueues wait from here until the commit, so nothing below may read or rewrite the history.
DO $$
DECLARE
    usual text := current_setting('lock_timeout');
    deadline timestamptz := clock_timestamp() + interval '10 seconds';
BEGIN
    PERFORM set_config('lock_timeout', '100ms', true);
    LOOP
        BEGIN
            LOCK pgqueue.job, pgqueue.history, pgqueue.inbox, pgqueue.settler_inbox, pgqueue.schedule,
                pgqueue.gate, pgqueue.rule, pgqueue.rule_change, pgqueue.leader, pgqueue.worker,
                pgqueue.ended_worker, pgqueue.rate_start, pgqueue.note, pgqueue.unique_key,
                pgqueue.cancellation, pgqueue.tally, pgqueue.edge, pgqueue.workflow, pgqueue.addition,
                pgqueue.signal, pgqueue.signal_wait, pgqueue.action_log, pgqueue.encryption,
                pgqueue.worker_order, pgqueue.rescue, pgqueue.total, pgqueue.activity, pgqueue.kind_total,
                pgqueue.kind_mark, pgqueue.migration;
            EXIT;
        EXCEPTION WHEN lock_not_available THEN
            IF clock_timestamp() > deadline THEN
                RAISE lock_not_available USING MESSAGE =
                    'a long transaction or a backup is using the tables of jobs: migrate when it has ended';
            END IF;
            PERFORM pg_sleep(0.2);
        END;
    END LOOP;
    PERFORM set_config('lock_timeout', usual, true);
END $$;

-- The last statement needs this to tell what is new. The schema may hold the application's tables too.
SELECT set_config('pgqueue_migration.existing', ARRAY(
    SELECT objid FROM pg_depend
    WHERE refclassid = 'pg_namespace'::regclass
        AND refobjid = (SELECT relnamespace FROM pg_class WHERE oid = 'pgqueue.job'::regclass)
)::text, false);

-- The release whose code a worker runs, and the oldest whose workers may run once a migration has.
ALTER TABLE pgqueue.worker ADD release text;

ALTER TABLE pgqueue.migration ADD oldest_release text;

-- Truncating a table takes a lock that a standby replays, which cancels a backup that runs there.
-- So autovacuum truncates none, and the leader does it where there is no standby.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY[
        'history', 'note', 'cancellation', 'unique_key', 'workflow', 'edge', 'addition', 'signal',
        'worker', 'leader', 'worker_order', 'ended_worker', 'rescue', 'rule', 'rule_change', 'gate',
        'rate_start', 'schedule', 'total', 'activity', 'kind_total', 'kind_mark', 'action_log'
    ] LOOP
        EXECUTE 'ALTER TABLE pgqueue.' || name || ' SET (vacuum_truncate = false)';
    END LOOP;
END $$;

-- Keep this last. Whoever may use the table of jobs may use the new tables and views in the same
-- ways, and may call the new functions.
DO $$
DECLARE
    existing oid[] := current_setting('pgqueue_migration.existing');
    statement text;
BEGIN
    FOR statement IN
        WITH given AS (
            SELECT relnamespace AS namespace, privilege_type,
                coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS role
            FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
            WHERE oid = 'pgqueue.job'::regclass
        )
        SELECT format('GRANT %s ON %s TO %s', privilege_type, oid::regclass, role)
        FROM given JOIN pg_class ON relnamespace = namespace
        WHERE relkind IN ('r', 'v') AND oid <> ALL (existing)
        UNION
        SELECT format('GRANT EXECUTE ON FUNCTION %s TO %s', oid::regprocedure, role)
        FROM given JOIN pg_proc ON pronamespace = namespace
        WHERE oid <> ALL (existing)
    LOOP
        EXECUTE statement;
    END LOOP;
    PERFORM set_config('pgqueue_migration.existing', '', false);
END $$;
