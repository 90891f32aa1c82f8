"""What a purge erases apart from jobs: signals, schedules, stray notes and names in the log."""

import json
import re
from collections.abc import Collection, Sequence

from pgqueue.drivers.session import Mode, to_json
from pgqueue.model.batches import batches
from pgqueue.model.checks import MAX_ID
from pgqueue.store import Store
from pgqueue.store.encryption.columns import ACTION_OUTCOME, ACTION_TARGET, Column, Reader
from pgqueue.store.jobs.copies import ERASED
from pgqueue.store.rules import read_retentions

#: Schedules or signals in one statement, which keeps it short.
BATCH = 2_000
#: Keys that are read at once. On SQLite each such read goes through all the signals.
SIGNALS_PAGE = 100_000
#: Notes that one statement looks through.
NOTES_PAGE = 20_000


def parents_of(store: Store, ids: Sequence[int]) -> dict[int, int]:
    """The parent of each of these jobs that is a child or an undo."""
    return dict(store.once(Mode.READ, "parents_of", ids=ids))


def unfinished_among(store: Store, ids: Sequence[int]) -> list[int]:
    return [id for (id,) in store.once(Mode.READ, "unfinished_among", ids=ids)]


def tagged_calls(store: Store, tags: Sequence[str]) -> list[tuple[int, str]]:
    """The job and name of each undo that has all these tags, and each wait that got such a signal.

    No index serves this, so it reads every note. On the way it deletes the notes whose job has
    gone, which earlier releases left behind in queues that keep no completed jobs.
    """
    with store.session(Mode.READ) as session:
        may_have_orphans = 0 in read_retentions(session).retentions.values()
    calls, after = [], 0
    while after < MAX_ID:
        with store.session(Mode.READ) as session:
            [end] = session.column("end_of_notes_page", after=after, size=NOTES_PAGE) or [MAX_ID]
            page = {"after": after, "up_to": end}
            rows = session.run("tagged_calls", **page, tags=to_json(tags))
            orphans = session.column("orphaned_notes", **page) if may_have_orphans else []
        calls += [(id, name) for id, name, undo in rows if not undo or _has_tags(undo, tags)]
        if orphans:
            store.once(Mode.WRITE, "remove_notes", ids=orphans)
        after = end
    return calls


def erase_signals(store: Store, tags: Sequence[str]) -> None:
    """Erase the signals that have all these tags."""
    wanted = to_json(tags)
    while rows := store.once(Mode.REPORT, "tagged_signals", tags=wanted, limit=SIGNALS_PAGE):
        for keys in batches((key for (key,) in rows), BATCH):
            store.once(Mode.WRITE, "erase_signals", keys=keys, tags=wanted)


def erase_schedules(store: Store, tags: Collection[str]) -> None:
    """Erase the stored schedules whose job has all these tags."""
    after = ""
    while rows := store.once(Mode.READ, "stored_specs", after=after, limit=BATCH):
        if names := [name for name, spec in rows if _has_tags(spec, tags)]:
            store.once(Mode.WRITE, "erase_schedules", names=names)
        after = rows[-1][0]


def erase_from_actions(store: Store, name: str) -> None:
    """Blank a name wherever the log of actions has it as a whole word. The entries stay."""
    word = re.compile(rf"(?<![^\s\"']){re.escape(name)}(?![^\s\"',]|\.\S)")

    def erased(column: Column, stored: str | None) -> str | None:
        text = Reader(store.keys).value(column, stored)
        if isinstance(text, str) and word.search(text):
            return json.dumps(word.sub(ERASED, text))
        return None

    before = MAX_ID
    while entries := store.once(Mode.READ, "action_texts", before_id=before, limit=BATCH):
        changes = (
            (id, erased(ACTION_TARGET, target), erased(ACTION_OUTCOME, outcome))
            for id, target, outcome in entries
        )
        if rows := [
            {"entry": id, "new_target": t, "new_outcome": o} for id, t, o in changes if t or o
        ]:
            with store.session(Mode.WRITE) as session:
                session.run_rows("rewrite_actions", rows)
        before = entries[-1][0]


def _has_tags(spec: str, tags: Collection[str]) -> bool:
    return set(tags).issubset(json.loads(json.loads(spec).get("tags") or "[]"))
