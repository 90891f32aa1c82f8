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

-- Statistics hold samples of a column's values, which would outlive a purge or `keys reencrypt`.
ALTER TABLE pgqueue.job
    ALTER args SET STATISTICS 0, ALTER errors SET STATISTICS 0, ALTER tags SET STATISTICS 0,
    ALTER meta SET STATISTICS 0;

ALTER TABLE pgqueue.history
    ALTER args SET STATISTICS 0, ALTER errors SET STATISTICS 0, ALTER tags SET STATISTICS 0,
    ALTER meta SET STATISTICS 0, ALTER output SET STATISTICS 0, ALTER error SET STATISTICS 0;

ALTER TABLE pgqueue.note ALTER body SET STATISTICS 0, ALTER detail SET STATISTICS 0;

ALTER TABLE pgqueue.signal ALTER payload SET STATISTICS 0, ALTER tags SET STATISTICS 0;

ALTER TABLE pgqueue.schedule ALTER args SET STATISTICS 0, ALTER spec SET STATISTICS 0;

ALTER TABLE pgqueue.action_log ALTER target SET STATISTICS 0, ALTER outcome SET STATISTICS 0;

ALTER TABLE pgqueue.encryption ALTER value SET STATISTICS 0;

-- That keeps the samples that exist. Only a superuser may delete them, but setting a column's type
-- to what it is already drops them too, without reading the table. It does rebuild the column's
-- indexes, so such a column of a large table is left alone, and `pgqueue doctor` says what to run.
DO $$
DECLARE
    tables regclass[] := ARRAY[
        'pgqueue.job', 'pgqueue.history', 'pgqueue.note', 'pgqueue.signal', 'pgqueue.schedule',
        'pgqueue.action_log', 'pgqueue.encryption'
    ];
    sampled record;
    statement text;
BEGIN
    IF has_table_privilege('pg_catalog.pg_statistic', 'DELETE') THEN
        DELETE FROM pg_statistic USING pg_attribute
        WHERE (starelid, staattnum) = (attrelid, attnum) AND (
            attrelid = ANY (tables) AND attstattarget = 0
            OR attrelid IN (SELECT indexrelid FROM pg_index WHERE indrelid = ANY (tables))
        );
        RETURN;
    END IF;
    FOR sampled IN
        SELECT attrelid::regclass AS name, attname, attcompression FROM pg_attribute
        WHERE attrelid = ANY (tables) AND attnum > 0 AND NOT attisdropped AND attstattarget = 0
            AND (attname NOT IN ('tags', 'error') OR pg_relation_size(attrelid) < 8 * 2 ^ 20)
    LOOP
        BEGIN
            -- The triggers of `keys require` would forbid the change, and it resets the compression.
            FOREACH statement IN ARRAY (
                SELECT array_agg(format('DROP TRIGGER %I ON %s', tgname, sampled.name))
                    || format('ALTER TABLE %s ALTER %I TYPE text', sampled.name, sampled.attname)
                    || array_agg(pg_get_triggerdef(oid))
                FROM pg_trigger WHERE tgrelid = sampled.name AND tgname LIKE 'encrypted%'
            ) LOOP
                EXECUTE statement;
            END LOOP;
            IF sampled.attcompression = 'l' THEN
                EXECUTE format('ALTER TABLE %s ALTER %I SET COMPRESSION lz4', sampled.name, sampled.attname);
            END IF;
        EXCEPTION WHEN feature_not_supported THEN
            NULL;  -- a view or a policy of the application's uses the column, and doctor reports it
        END;
    END LOOP;
END $$;

ALTER INDEX pgqueue.job_tags ALTER 1 SET STATISTICS 0;

ALTER INDEX pgqueue.history_tags ALTER 1 SET STATISTICS 0;

ALTER INDEX pgqueue.history_failed_tags ALTER 1 SET STATISTICS 0;

ALTER INDEX pgqueue.signal_tags ALTER 1 SET STATISTICS 0;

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
