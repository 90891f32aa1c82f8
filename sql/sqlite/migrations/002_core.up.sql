CREATE TABLE pgqueue.rule_change (version INTEGER PRIMARY KEY, topic TEXT NOT NULL, name TEXT NOT NULL);
