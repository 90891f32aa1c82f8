"""What a purge erases apart from jobs: signals, messages, schedules, notes and the log's names."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from pgqueue.drivers.session import Mode, to_json
from pgqueue.model.batches import batches
from pgqueue.model.checks import MAX_ID
from pgqueue.store import Store
from pgqueue.store.encryption.columns import ACTION_OUTCOME, ACTION_TARGET, Reader
from pgqueue.store.jobs.copies import ERASED
from pgqueue.store.rules import read_retentions

#: Schedules or signals in one statement, which keeps it short.
BATCH = 2_000
#: Keys that are read at once. On SQLite each such read goes through all the signals.
SIGNALS_PAGE = 100_000
#: Notes that one statement looks through.
NOTES_PAGE = 20_000

_WORD = re.compile(r"\w+")


def parents_of(store: Store, ids: Sequence[int]) -> dict[int, int]:
    """The parent of each of these jobs that is a child or an undo."""
    return dict(store.once(Mode.READ, "parents_of", ids=ids))


def unfinished_among(store: Store, ids: Sequence[int]) -> list[int]:
    return store.column(Mode.READ, "unfinished_among", ids=ids)


def tagged_calls(store: Store, tags: Sequence[str]) -> list[tuple[int, str]]:
    """The job and name of each undo that has all these tags, and each wait that got such a payload.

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
        calls += [(id, name) for id, name, detail in rows if not detail or _has_tags(detail, tags)]
        if orphans:
            store.once(Mode.WRITE, "remove_notes", ids=orphans)
        after = end
    return calls


def has_tagged_messages(store: Store, tags: Sequence[str]) -> bool:
    return bool(store.once(Mode.REPORT, "tagged_messages", tags=to_json(tags), limit=1))


def erase_sent(store: Store, what: Literal["signals", "messages"], tags: Sequence[str]) -> None:
    """Erase the signals, or the messages, that have all these tags."""
    wanted = to_json(tags)
    while rows := store.once(Mode.REPORT, f"tagged_{what}", tags=wanted, limit=SIGNALS_PAGE):
        erase_from_actions(store, (key for _, key in rows))
        for ids in batches((id for id, _ in rows), BATCH):
            store.once(Mode.WRITE, f"erase_{what}", ids=ids, tags=wanted)


def erase_schedules(store: Store, tags: Collection[str]) -> None:
    """Erase the stored schedules whose job has all these tags."""
    after = ""
    while rows := store.once(Mode.READ, "stored_specs", after=after, limit=BATCH):
        if names := [name for name, spec in rows if _has_tags(spec, tags)]:
            erase_from_actions(store, names)
            store.once(Mode.WRITE, "erase_schedules", names=names)
        after = rows[-1][0]


def erase_from_actions(store: Store, names: Iterable[str]) -> None:
    """Blank these names wherever the log of actions has one as a whole word. The entries stay."""
    words_of, reader = {name: set(_WORD.findall(name)) for name in names}, Reader(store.keys)
    before = MAX_ID
    while entries := store.once(Mode.READ, "action_texts", before_id=before, limit=BATCH):
        rows = [
            (id, reader.value(ACTION_TARGET, target), reader.value(ACTION_OUTCOME, outcome))
            for id, target, outcome in entries
        ]
        # There may be very many names, so only those whose words are all on this page are sought.
        words = set(_WORD.findall(" ".join(f"{target} {outcome}" for _, target, outcome in rows)))
        if present := [name for name, its_words in words_of.items() if its_words <= words]:
            _blank(store, rows, present)
        before = entries[-1][0]


def _blank(store: Store, entries: Iterable[tuple[int, object, object]], names: list[str]) -> None:
    any_name = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    whole_name = re.compile(rf"(?<![^\s\"'])(?:{any_name})(?![^\s\"',.]|\.\S)")

    def erased(text: object) -> str | None:
        found = isinstance(text, str) and whole_name.search(text)
        return json.dumps(whole_name.sub(ERASED, str(text))) if found else None

    changes = ((id, erased(target), erased(outcome)) for id, target, outcome in entries)
    if rows := [{"entry": id, "new_target": t, "new_outcome": o} for id, t, o in changes if t or o]:
        with store.session(Mode.WRITE) as session:
            session.run_rows("rewrite_actions", rows)


def _has_tags(spec: str, tags: Collection[str]) -> bool:
    return set(tags).issubset(json.loads(json.loads(spec).get("tags") or "[]"))
