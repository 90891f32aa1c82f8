UPDATE pgqueue.rule SET value = CAST(CAST(value AS bigint) - :by AS text) WHERE topic = 'pause' AND value <> ''
