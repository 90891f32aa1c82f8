"""What the tables mean, written once for every driver."""

from pgqueue.store.store import Store

__all__ = ["Store"]
