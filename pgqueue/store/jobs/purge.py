"""What a purge erases beside jobs, and what it must know before it begins."""

import json
import re
from collections.abc import Collection, Sequence

from pgqueue.drivers.session import Mode, to_json
from pgqueue.model.batches import batches
from pgqueue.model.checks import MAX_ID
from pgqueue.store import Store
from pgqueue.store.encryption.columns import ACTION_OUTCOME, ACTION_TARGET, Column, Reader

#: Schedules or signals in one statement, which keeps it short.
BATCH = 2_000
#: Keys that are read at once. On SQLite each such read goes through all the signals.
SIGNALS_PAGE = 100_000
#: What the log of actions says in place of a name that was purged.
ERASED = "(erased)"


def parents_of(store: Store, ids: Sequence[int]) -> dict[int, int]:
    """The parent of each of these jobs that is a child or an undo."""
    return dict(store.once(Mode.READ, "parents_of", ids=ids))


def unfinished_among(store: Store, ids: Sequence[int]) -> list[int]:
    return [id for (id,) in store.once(Mode.READ, "unfinished_among", ids=ids)]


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
        tags_of = {name: json.loads(json.loads(spec)["tags"] or "[]") for name, spec in rows}
        if names := [name for name, has in tags_of.items() if set(tags).issubset(has)]:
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
