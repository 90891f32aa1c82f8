DROP TABLE pgqueue.activity;

DROP TABLE pgqueue.total;

DROP TABLE pgqueue.tally;

DROP TABLE pgqueue.schedule;

DROP TABLE pgqueue.rate_start;

DROP TABLE pgqueue.gate;

DROP TABLE pgqueue.rule;

DROP TABLE pgqueue.leader;

DROP TABLE pgqueue.worker;

DROP TABLE pgqueue.workflow;

DROP TABLE pgqueue.inbox;

DROP TABLE pgqueue.edge;

DROP TABLE pgqueue.unique_key;

DROP TABLE pgqueue.cancellation;

DROP TABLE pgqueue.note;

DROP TABLE pgqueue.tag;

DROP TABLE pgqueue.history;

DROP TABLE pgqueue.job;

DROP TABLE pgqueue.migration;
