"""Checks and repairs of the storage itself. They read no job, so they cost the same at any size."""

from pgqueue.store.upkeep.postgres import PostgresUpkeep
from pgqueue.store.upkeep.sqlite import SqliteUpkeep

__all__ = ["PostgresUpkeep", "SqliteUpkeep"]
