"""What a retry means for durable functions, and which retries and deletes they rule out."""

from collections.abc import Collection, Sequence

from pgqueue.drivers.session import Mode, Session
from pgqueue.model import checks
from pgqueue.model.durable import OPEN, step_name
from pgqueue.model.errors import InvalidInput, WrongState
from pgqueue.model.states import FAILED, FINAL
from pgqueue.store import Store
from pgqueue.store.durable.calls import post
from pgqueue.store.durable.messages import put_back
from pgqueue.store.jobs.failure_hooks import unfinished_hooks

_UNDONE = "it recorded undos, so its steps are no longer true: enqueue it again"
_CHILD_UNDONE = (
    "job {child}, which it called, recorded undos and cannot be brought back:"
    " retry it from the step {name!r}, which starts new children"
)
_ERASED = "a purge has erased data that the step {!r} saved: retry it from that step"
_ARGS_ERASED = "a purge has erased part of its args: update it with new args first"
_THROUGH_PARENT = "it is a child of job {}, which no longer waits for it: retry that job instead"
_BUSY = "its child, job {}, or that job's undos have not ended: wait for them, or cancel them"
_HOOKED = "its failure hook, job {}, has not completed: wait for that job, or cancel it"
_KEPT = {
    "recorded": "it has recorded undos: cancel it first, so that they run",
    "undoing": "its undos have not ended: wait for them, or cancel them",
    "needed": "its parent has not read its output yet: delete the parent first",
}


class Revival:
    """Which of some failed jobs may come back, and which of their descendants come with them.

    The jobs are locked already. Nothing is written until ``prepare``.
    """

    def __init__(
        self,
        session: Session,
        ids: Sequence[int],
        forgotten: Collection[str] = (),
        *,
        locks: bool = True,
    ) -> None:
        """``forgotten`` names calls that will be made anew, whose children stay as they are.

        Without ``locks`` it only reads, and tells no more than what is ``refused`` just now.
        """
        self._session, self._locks = session, locks
        #: The jobs that may not be retried, each with the reason.
        self.refused: dict[int, str] = {}
        self._undoing: set[int] = set()
        self._with_calls: set[int] = set()
        self._check_children(ids)
        #: For each job to bring back, the job that was asked for, and the call that leads to it.
        self._roots = {id: (id, "") for id in ids if id not in self.refused}
        generation = list(self._roots)
        while generation:
            generation, forgotten = self._failed_children(generation, forgotten), ()

    def prepare(self) -> list[int]:
        """Reopen the calls whose failure is forgotten, and return every job to bring back."""
        session = self._session
        ids = [id for id, (root, _) in self._roots.items() if root not in self.refused]
        if callers := list(self._with_calls.intersection(ids)):
            session.run("forget_uncaught", ids=callers)
            session.run("reopen_calls", ids=callers)
            if live := session.column("children_asked_to_stop", ids=callers):
                session.run("drop_cancellations", ids=live)
        if self._undoing:
            session.run("set_unwinding", ids=sorted(self._undoing), stage="undoing")
            post(session, self._undoing)
            session.announce_inbox()
        return ids

    def _check_children(self, ids: Sequence[int]) -> None:
        """Refuse to retry a child whose parent no longer waits for it, unless it is an undo."""
        session = self._session
        if not (children := session.run("children_among", ids=ids)):
            return
        parents = list({parent for _, parent, _ in children})
        pairs = sorted({(parent, name) for _, parent, name in children if name})
        names = [{"job": parent, "call": name} for parent, name in pairs]
        if self._locks:  # no parent may end, or read its children's fates, meanwhile
            session.run("fence", ids=parents)
            session.run_rows("share_calls", names)
        live = {id for id, state, _ in session.run("states", ids=parents) if state not in FINAL}
        rows = session.run_rows("call_states", names)
        calls = {(parent, name): (sort, state) for parent, name, sort, state in rows}
        for id, parent, name in children:
            sort, state = calls.get((parent, name), (None, None))
            if sort == "undo":
                self._undoing.add(parent)
            elif state not in OPEN or parent not in live:
                self.refused[id] = _THROUGH_PARENT.format(parent)

    def _failed_children(self, ids: list[int], forgotten: Collection[str]) -> list[int]:
        """Lock the failed children of those calls of these jobs that a retry reopens."""
        reopened = set()
        for id, name, sort, state in self._session.run("unfinished_calls", ids=ids):
            root, call = self._roots[id]
            if sort == "undo":
                self.refused[root] = _CHILD_UNDONE.format(child=id, name=call) if call else _UNDONE
            elif sort == "args" and not call:
                self.refused[root] = _ARGS_ERASED
            elif state == "erased" and name not in forgotten:
                self.refused[root] = _ERASED.format(call or step_name(name))
            elif name not in forgotten:
                self._with_calls.add(id)
                reopened.add((id, name))
        parents = list({id for id, _ in reopened if self._roots[id][0] not in self.refused})
        rows = self._session.run("failed_children", ids=parents) if parents else []
        children = {id: (parent, name) for id, parent, name in rows if (parent, name) in reopened}
        ids = list(children)
        if ids and self._locks:
            ids = self._session.column("lock_history_and_wait", ids=ids, states=FAILED)
        for id in ids:
            parent, name = children[id]
            root, call = self._roots[parent]
            self._roots[id] = root, call or name
        return ids


def calls_from(session: Session, id: int, name: str) -> list[str]:
    """The stored names of this call of a job, of its failures, and of all saved after them."""
    places: dict[str, int] = dict(session.run("call_places", id=id))
    own = {each: place for each, place in places.items() if step_name(each) == name}
    if not own:
        if 0 < len(places) <= checks.MAX_SUGGESTIONS:
            raise checks.unknown(f"step of job {id}", name, dict.fromkeys(map(step_name, places)))
        raise InvalidInput(f"job {id} has saved no step named {name!r}")
    first = min(own.values())
    return [each for each, place in places.items() if place > first or each in own]


def forget_from(session: Session, id: int, name: str) -> Revival:
    """Forget a failed job's calls from this one on, unless something rules out its retry."""
    names = calls_from(session, id, name)
    revival = Revival(session, [id], set(names))
    if id in revival.refused:
        raise WrongState(f"cannot retry job {id}: {revival.refused[id]}")
    forget_calls(session, id, name, names)
    return revival


def forget_calls(session: Session, id: int, name: str, names: list[str]) -> None:
    """Delete the calls that ``calls_from`` gave for ``name``, unless a child of one is at work."""
    if busy := session.column("busy_child", id=id, names=names):
        raise WrongState(f"cannot retry job {id} from {name!r} while {_BUSY.format(busy[0])}")
    put_back(session, id, names)
    session.run("forget_calls", id=id, names=names)
    session.run("disown_children", id=id, names=names)


def refusal_from(store: Store, id: int, name: str) -> str | None:
    """Why a retry from this call would be refused just now, if it would."""
    with store.session(Mode.READ) as session:
        names = calls_from(session, id, name)
        refused = _refused_now(session, [id], set(names))
        busy = session.column("busy_child", id=id, names=names)
    return refused.get(id) or (_BUSY.format(busy[0]) if busy else None)


def undeletable(session: Session, ids: Sequence[int]) -> dict[int, str]:
    """The jobs among these that may not be deleted, each with the reason."""
    if not ids:
        return {}
    hooked = {id: _HOOKED.format(hook) for id, hook in unfinished_hooks(session, ids).items()}
    return hooked | {id: _KEPT[why] for id, why in session.run("undeletable", ids=ids)}


def refusal(store: Store, action: str, id: int) -> str | None:
    return refusals(store, action, [id]).get(id)


def refusals(store: Store, action: str, ids: Sequence[int]) -> dict[int, str]:
    """Which of these jobs the rules here keep from a retry or a delete, and why."""
    if action == "cancel" or not ids:
        return {}
    with store.session(Mode.READ) as session:
        if action == "delete":
            return undeletable(session, ids)
        return _refused_now(session, ids)


def _refused_now(
    session: Session, ids: Sequence[int], forgotten: Collection[str] = ()
) -> dict[int, str]:
    failed = [id for id, state, _ in session.run("states", ids=ids) if state in FAILED]
    return Revival(session, failed, forgotten, locks=False).refused
