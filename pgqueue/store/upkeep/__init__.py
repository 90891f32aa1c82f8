"""Checks and repairs of the storage itself. They read no job, so they cost the same at any size."""

from pgqueue.store import Store
from pgqueue.store.upkeep.postgres import PostgresUpkeep
from pgqueue.store.upkeep.sqlite import SqliteUpkeep


def upkeep_of(store: Store) -> PostgresUpkeep | SqliteUpkeep:
    return SqliteUpkeep(store) if store.dialect.name == "sqlite" else PostgresUpkeep(store)
