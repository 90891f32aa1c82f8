"""Which jobs would fall with others."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from pgqueue.drivers.session import Mode, Session

if TYPE_CHECKING:
    from pgqueue.store import Store


def dependants(store: Store, ids: Collection[int], limit: int) -> list[int]:
    """The other pending jobs that can never run if these are cancelled or deleted."""
    with store.session(Mode.REPORT) as session:
        return read_dependants(session, ids, limit)


def read_dependants(session: Session, ids: Collection[int], limit: int) -> list[int]:
    given = set(ids)
    seen, generation = set(given), list(given)
    while generation and len(seen) - len(given) < limit:
        # Room for those already seen, which the statements cannot tell from the rest.
        page = {"ids": generation, "limit": len(seen) + limit}
        found = session.column("pending_children", **page)
        found += session.column("success_callbacks", **page)
        generation = list(set(found) - seen)
        seen.update(generation)
    return sorted(seen - given)[:limit]
