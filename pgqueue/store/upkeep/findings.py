"""What the checks of the storage find."""

from typing import NamedTuple


class OldSnapshot(NamedTuple):
    """Something that keeps the database from clearing away old rows."""

    #: Who holds it and for how long, for people to read.
    holder: str
    remedy: str


class Blocker(NamedTuple):
    """Something that holds a lock for which others have long waited, and waits for none itself."""

    #: Who it is, for people to read.
    holder: str
    #: The process ids of the sessions that wait, directly or behind each other.
    blocked: list[int]
    #: The longest of their waits, in seconds.
    waited: float
    remedy: str


class Bloat(NamedTuple):
    """A table, index or file that takes far more room than its contents need."""

    name: str
    size: int
    #: An estimate, in bytes like ``size``.
    needed: int
    remedy: str
    #: Whether ``rebuild_index`` can mend it.
    rebuildable: bool = False


class Advice(NamedTuple):
    """A way in which the database is set up that works, but could be better."""

    observation: str
    remedy: str
