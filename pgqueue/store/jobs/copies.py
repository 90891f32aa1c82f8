"""Erasing the copies of purged data that other jobs hold.

A job's output and error are read by its parent, its dependants and its workflow's callbacks, whose
handlers may put them anywhere. So everything that those readers produced is searched for the data.
So are the children of their other calls, whose args may have it. If a copy is found in a job, its
readers and children are searched in turn. An unfinished reader may have a copy in its memory, so it
stops the purge unless it matches too.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

from pgqueue.drivers.session import Mode, Row, Session, to_json
from pgqueue.model.batches import batches
from pgqueue.model.durable import Children
from pgqueue.model.errors import DecryptError
from pgqueue.model.filters import strings_in
from pgqueue.model.options import HOOK_SUFFIX
from pgqueue.model.text import headline
from pgqueue.store.encryption.columns import (
    ARGS,
    CALL,
    COLUMNS,
    ERRORS,
    OUTPUT,
    Column,
    Fields,
    error_class,
)
from pgqueue.store.store import Store, Transaction

#: Is given unfinished jobs, each with what it holds. It raises unless they will all be erased too.
CheckHolders: TypeAlias = Callable[[Store, Mapping[int, str]], object]

#: What stands in place of a text or a value that was purged.
ERASED = "(erased)"
#: Jobs whose ids are given to one statement, and jobs whose values are read at once.
IDS_AT_ONCE, VALUES_AT_ONCE = 2_000, 100
#: How many of the readers' other sources are read, to learn which data they all share.
SAMPLE = 20
#: The characters of a string that are enough to recognise it.
LONG = 200

_WORD = re.compile(r"\w+")
_NOTE = ("job_id", "topic", "name", "sort", "state", "detail", "signal", "body")
_NOTE_COLUMNS = {column.topic: column for column in COLUMNS if column.topic}


class Redactor:
    """Replaces the lists, objects and strings of some values, unless ``shared`` has them too."""

    def __init__(self, values: Sequence[Any], shared: Sequence[Any] = ()) -> None:
        self._wholes = [v for v in values if v and isinstance(v, list | dict) and v not in shared]
        # Each string is filed under its longest word, so a text is compared with few of them.
        self._strings: dict[str, list[str]] = defaultdict(list)
        strings = strings_in(list(values)) - strings_in(list(shared))
        # Errors and logs are cut short, so a text that has the start of a long string goes whole.
        self._starts = {string[:LONG] for string in strings if len(string) > LONG}
        for string in strings:
            if words := _WORD.findall(string):
                self._strings[max(words, key=len)].append(string)

    def redact(self, value: Any) -> Any:
        if isinstance(value, str):
            found = [s for word in set(_WORD.findall(value)) for s in self._strings.get(word, ())]
            if value in found or any(start in value for start in self._starts):
                return ERASED
            for string in sorted((s for s in found if s in value), key=len, reverse=True):
                value = re.sub(rf"(?<!\w){re.escape(string)}(?!\w)", ERASED, value)
        elif isinstance(value, list | dict) and value in self._wholes:
            return ERASED
        elif isinstance(value, list):
            return [self.redact(item) for item in value]
        elif isinstance(value, dict):
            return {self.redact(key): self.redact(item) for key, item in value.items()}
        return value

    def redact_column(self, column: Column, text: str | None) -> str | None:
        """The opened value of a column without the data, or ``None`` if it has none of it."""
        if text is None:
            return None
        if column.map_texts:
            before = column.map_texts(text, lambda each, _: each)
            after = column.map_texts(text, lambda each, _: self.redact(each))
            return None if after == before else after
        redacted = self.redact(value := json.loads(text))
        return None if redacted == value else json.dumps(redacted)


def erase_copies(store: Store, session: Session, ids: Sequence[int], check: CheckHolders) -> None:
    """Erase what the jobs that stay have of these, which are about to be removed."""
    erased = set(ids)
    links = [link for link in _readers(session, ids) if link[1] not in erased]
    if not links:
        return
    sources, readers = sorted({link[0] for link in links}), {link[1] for link in links}
    others = session.column("other_sources", ids=list(readers), erased=sources, limit=SAMPLE)
    redactor = Redactor(list(_values(session, sources)), list(_values(session, others)))
    calls = {(reader, call) for _, reader, call in links if call}
    check_here = partial(check, Transaction(store, session))
    _redact_jobs(session, readers, redactor, erased, calls, check_here)


def erase_calls(store: Store, calls: Collection[tuple[int, str]], check: CheckHolders) -> None:
    """Erase the values of these undos and waits for payloads, and the copies of them."""
    for part in map(set, batches(calls, VALUES_AT_ONCE)):
        with store.session(Mode.ATOMIC) as session:
            jobs = {id for id, _ in part}
            notes = [n for n in _notes(session, jobs) if (n["job_id"], n["name"]) in part]
            bodies = [_open(session, CALL, n["body"], n) for n in notes if n["topic"] == "step"]
            redactor = Redactor([json.loads(body) for body in bodies if body])
            check_here = partial(check, Transaction(store, session))
            _redact_jobs(session, jobs, redactor, (), part, check_here)


def _readers(session: Session, ids: Iterable[int]) -> list[tuple[int, int, str | None]]:
    """Each of these jobs with each of its readers, and for a parent, the name of its call."""
    return [row for part in batches(ids, IDS_AT_ONCE) for row in session.run("readers", ids=part)]


def _children(session: Session, ids: Iterable[int], calls: Collection[tuple[int, str]]) -> set[int]:
    """The ended children and the hooks of these jobs, apart from those of ``calls``."""
    rows = (
        row for part in batches(ids, IDS_AT_ONCE) for row in session.run("ended_children", ids=part)
    )
    return {id for id, parent, call in rows if (parent, call) not in calls}


def _values(session: Session, ids: Iterable[int]) -> Iterator[Any]:
    """The args, outputs and error messages of these jobs."""
    for part in batches(ids, VALUES_AT_ONCE):
        for id, kind, args, output, errors in session.run("job_values", ids=part):
            row = {"id": id, "kind": kind}
            texts = _open(session, ARGS, args, row), _open(session, OUTPUT, output, row)
            yield from (json.loads(text) for text in texts if text)
            for _, _, message, traceback in json.loads(_open(session, ERRORS, errors, row) or "[]"):
                # A reader may quote a message without its class, or only some of its lines.
                text = message.removeprefix(f"{error_class(message, traceback)}: ")
                yield from (message, *text.splitlines())


def _redact_jobs(
    session: Session,
    ids: set[int],
    redactor: Redactor,
    erased: Collection[int],
    calls: Collection[tuple[int, str]],
    check: Callable[[Mapping[int, str]], object],
) -> None:
    """Redact these jobs, and the readers of those that had a copy. ``calls`` lose their values."""
    redacted: set[int] = set()
    ids = ids | _children(session, {id for id, _ in calls}, calls).difference(erased)
    while ids:
        changed: set[int] = set()
        for part in batches(sorted(ids), VALUES_AT_ONCE):
            rows = session.run("lock_results", ids=part)
            if unfinished := set(session.column("unfinished_among", ids=part)):
                check(dict.fromkeys(unfinished, "a copy of the data"))
                rows = [row for row in rows if row[0] not in unfinished]
            ended = {row[0] for row in rows}
            results = [new for row in rows if (new := _redact_result(session, redactor, row))]
            session.run_rows("rewrite_results", results)
            changed.update(row["job_id"] for row in results)
            if unfit := [row["job_id"] for row in results if _needs_new_args(row)]:
                session.run("mark_args_erased", ids=unfit)
            notes = [
                note | change
                for note in _notes(session, ended)
                if (change := _redact_note(session, redactor, note, erased, redacted, calls))
            ]
            session.run_rows("rewrite_notes", notes)
        links = _readers(session, changed - redacted)
        ids = {reader for _, reader, _ in links} | _children(session, changed - redacted, calls)
        ids.difference_update(erased)
        redacted |= changed


def _redact_result(session: Session, redactor: Redactor, stored: Row) -> dict[str, Any] | None:
    id, kind, *values, has_headline = stored
    row: dict[str, Any] = {"job_id": id, "kind": kind}
    for column, value in zip((ARGS, OUTPUT, ERRORS), values, strict=True):
        row[f"new_{column.name}"] = redactor.redact_column(
            column, _open(session, column, value, row)
        )
    if row["new_errors"] and has_headline:
        _, _, message, traceback = json.loads(row["new_errors"])[-1]
        row |= {"new_error": headline(message), "error_class": error_class(message, traceback)}
    return row if row["new_args"] or row["new_output"] or row["new_errors"] else None


def _needs_new_args(change: Fields) -> bool:
    """Whether the job must not run with what is left of its args. A hook only reports its own."""
    return bool(change["new_args"]) and not change["kind"].endswith(HOOK_SUFFIX)


def _redact_note(
    session: Session,
    redactor: Redactor,
    note: Fields,
    erased: Collection[int],
    redacted: Collection[int],
    calls: Collection[tuple[int, str]],
) -> dict[str, Any] | None:
    """What to change in a note. A call that becomes ``erased`` must never be replayed."""
    column = _NOTE_COLUMNS[note["topic"]]
    body = _open(session, column, note["body"], note)
    if body and note["sort"] in ("call", "map"):
        children, state = Children(*json.loads(body)), note["state"]
        for place, (id, output) in enumerate(zip(*children, strict=True)):
            if id in erased:
                children.ids[place], children.outputs[place] = -id, None
            elif id in redacted and (new := redactor.redact_column(OUTPUT, output)):
                children.outputs[place], state = new, "erased"
        return {"body": new, "state": state} if (new := to_json(children)) != body else None
    if column is CALL and (note["job_id"], note["name"]) in calls:
        detail = note["detail"]
        if kept := {"undo": "kind", "message": "key"}.get(note["sort"]):  # the rest has the tags
            detail = to_json({kept: json.loads(detail)[kept]})
        return {"body": to_json(ERASED), "state": "erased", "detail": detail}
    if new := redactor.redact_column(column, body):
        return {"body": new, "state": "erased" if column is CALL else None}
    return None


def _notes(session: Session, ids: Collection[int]) -> list[dict[str, Any]]:
    return [dict(zip(_NOTE, row, strict=True)) for row in session.run("all_notes", ids=list(ids))]


def _open(session: Session, column: Column, stored: str | None, row: Fields) -> str | None:
    """A value that was altered must not stop a purge. A missing key must, or copies would stay."""
    with suppress(DecryptError):
        return column.open(session.keys, stored, **row)
    return None
