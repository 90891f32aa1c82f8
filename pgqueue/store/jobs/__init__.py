"""A job's life in the tables: enqueued, claimed, finished, changed or erased."""
