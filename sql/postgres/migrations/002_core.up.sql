-- Each change of a rule, so that a worker reads only what is new. The oldest are dropped.
CREATE TABLE pgqueue.rule_change (version bigint PRIMARY KEY, topic text NOT NULL, name text NOT NULL);
