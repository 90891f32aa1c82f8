DELETE FROM pgqueue.rule_change WHERE version <= :version
