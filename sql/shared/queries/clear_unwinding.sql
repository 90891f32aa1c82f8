UPDATE pgqueue.history SET unwinding = NULL WHERE unwinding IS NOT NULL
