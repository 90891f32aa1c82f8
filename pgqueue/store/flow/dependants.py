"""Which jobs would fall with others."""

from collections.abc import Collection

from pgqueue.drivers.session import Mode, Session
from pgqueue.store import Store

#: The statements that find the pending jobs which can never run without some others.
WAITING_FOR = ("pending_children", "success_callbacks")


def dependants(store: Store, ids: Collection[int], limit: int) -> list[int]:
    """The other jobs that are cancelled if these are cancelled or deleted."""
    with store.session(Mode.REPORT) as session:
        return read_dependants(session, ids, limit, (*WAITING_FOR, "unfinished_children"))


def with_undos(store: Store, ids: Collection[int]) -> list[int]:
    return [id for (id,) in store.once(Mode.READ, "with_undos", ids=ids)]


def read_dependants(
    session: Session, ids: Collection[int], limit: int, links: Collection[str] = WAITING_FOR
) -> list[int]:
    given = set(ids)
    seen, generation = set(given), list(given)
    while generation and len(seen) - len(given) < limit:
        # Room for those already seen, which the statements cannot tell from the rest.
        page = {"ids": generation, "limit": len(seen) + limit}
        found = [id for statement in links for id in session.column(statement, **page)]
        generation = list(set(found) - seen)
        seen.update(generation)
    return sorted(seen - given)[:limit]
