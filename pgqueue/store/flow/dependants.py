"""Which jobs would be cancelled with others, and which job a sequence or a workflow waits for."""

from collections.abc import Collection
from operator import itemgetter
from typing import NamedTuple

from pgqueue.drivers.session import Mode, Row, Session
from pgqueue.store import Store

#: The statements that find the pending jobs which can never run without some others.
WAITING_FOR = ("pending_children", "success_callbacks")


class SequenceHeads(NamedTuple):
    """The jobs at the front of a sequence."""

    sequence: str
    #: A job that halts it, and one that keeps its place through a wait or its undos.
    dead: int | None
    keeper: int | None
    released: int | None
    first_pending: int | None

    @property
    def current(self) -> int | None:
        """The job that the rest of the sequence waits for."""
        return self.dead or self.keeper or self.released or self.first_pending


def sequence_heads(session: Session, names: Collection[str]) -> list[SequenceHeads]:
    rows = session.run_rows("sequence_heads", [{"sequence": name} for name in sorted(names)])
    return list(map(SequenceHeads._make, rows))


def dependants(store: Store, ids: Collection[int], limit: int) -> list[int]:
    """The other jobs that are cancelled if these are cancelled or deleted."""
    with store.session(Mode.REPORT) as session:
        return read_dependants(session, ids, limit, (*WAITING_FOR, "unfinished_children"))


def with_undos(store: Store, ids: Collection[int]) -> list[int]:
    return store.column(Mode.READ, "with_undos", ids=ids)


def read_dependants(
    session: Session, ids: Collection[int], limit: int, links: Collection[str] = WAITING_FOR
) -> list[int]:
    given = set(ids)
    seen, generation = set(given), list(given)
    while generation and len(seen) - len(given) < limit:
        # The limit leaves room for the jobs already seen, which the statements return again.
        page = {"ids": generation, "limit": len(seen) + limit}
        found = [id for statement in links for id in session.column(statement, **page)]
        generation = list(set(found) - seen)
        seen.update(generation)
    return sorted(seen - given)[:limit]


def stalled_among(
    session: Session, workflows: Collection[int], leaving: Collection[int] = ()
) -> set[int]:
    """The workflows whose live members all wait for a dead job, ignoring those ``leaving``."""
    idle = session.run_rows("idle_workflows", [{"workflow": id} for id in workflows])
    found = {id: session.run("members_and_parents", workflow=id, others=[]) for (id,) in idle}
    # All together, since many workflows may wait for the same jobs.
    stuck = _stuck(session, [row for rows in found.values() for row in rows], leaving)
    members = {id: {row[0] for row in rows}.difference(leaving) for id, rows in found.items()}
    # If no member is left, a retried job may have just completed. The settler then looks again.
    return {id for id, jobs in members.items() if jobs and jobs <= stuck}


def _stuck(session: Session, rows: list[Row], leaving: Collection[int]) -> set[int]:
    """Those of these jobs and of their ancestors that wait for a dead job."""
    stuck: set[int] = set()
    # By id, so that parents, and the earlier jobs of a sequence, come first.
    rows = sorted(rows + _ancestors(session, rows), key=itemgetter(0))
    heads = sequence_heads(session, {sequence for _, _, sequence, *_ in rows if sequence})
    halted = {each.sequence for each in heads if each.dead}
    for id, is_pending, sequence, parent, behind_dead in rows:
        if (
            is_pending
            and id not in leaving
            and (behind_dead or parent in stuck or sequence in halted)
        ):
            stuck.add(id)
            halted.update([sequence] if sequence else [])
    return stuck


def _ancestors(session: Session, rows: list[Row]) -> list[Row]:
    """The same rows for the other jobs that these wait for, at any remove."""
    found: list[Row] = []
    seen = {row[0] for row in rows}
    while (
        parents := {parent for *_, parent, behind_dead in rows if parent and not behind_dead} - seen
    ):
        seen |= parents
        rows = session.run("members_and_parents", workflow=0, others=list(parents))
        found += rows
    return found
