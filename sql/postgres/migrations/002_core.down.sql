DROP TABLE pgqueue.rule_change;
