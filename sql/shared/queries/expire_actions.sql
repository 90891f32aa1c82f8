DELETE FROM pgqueue.action_log WHERE id <= :up_to OR at < pgqueue.now() - :age
