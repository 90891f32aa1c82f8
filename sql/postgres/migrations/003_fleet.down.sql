ALTER TABLE pgqueue.migration DROP oldest_release;

ALTER TABLE pgqueue.worker DROP release;
