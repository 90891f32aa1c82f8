"""Every column that holds a job's data, and how its values are sealed and opened.

``COLUMNS`` drives the sealing of writes, ``reencrypt``, ``key_usage``, the triggers of
``require_encryption``, and the erasure of copies. To protect a new column or a new topic of notes,
add it there.

Most columns hold JSON, which is sealed whole. Errors, logs and progress hold free text, which could
imitate any prefix. So a sealed text is stored as a pair: a readable label, and the sealed value.
"""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from pgqueue.codec import decode_json
from pgqueue.codec.keys import HEADER, SEALED, Keyring, Text, key_of, opened_size, sealed_size
from pgqueue.model.checks import MAX_INT
from pgqueue.model.errors import DecodeError, DecryptError, MissingKey
from pgqueue.model.options import HOOK_SUFFIX
from pgqueue.model.records import Encrypted, Omitted

#: Some of a row's columns, by name.
Fields: TypeAlias = Mapping[str, Any]
#: Takes a plain text or a sealed pair, and its label. Returns what to store in its place.
Change: TypeAlias = Callable[[Any, str], Any]


class Column(NamedTuple):
    #: What it holds, as ``key_usage`` says it.
    what: str
    #: A job's row moves between two tables.
    tables: tuple[str, ...]
    name: str
    #: Says whose value it is. A sealed value opens only in the context that it was sealed in.
    context: Callable[[Fields], str]
    #: The columns that ``context`` reads, apart from the primary key.
    context_columns: tuple[str, ...] = ()
    #: Applies a change to each text within a value. Without it, the value is JSON.
    map_texts: Callable[[str, Change], str] | None = None
    #: For a note's body, the topic of the notes that are meant.
    topic: str | None = None

    def seal(self, keys: Keyring, value: str, row: Fields) -> str:
        """Seal whatever is still plain in the value."""
        context = self.context(row)
        if not self.map_texts:
            return keys.seal(value, context)

        def seal(text: Any, label: str) -> Any:
            if not isinstance(text, str):
                return text
            if self is HEADLINE:  # it has no traceback by which to tell whether it has a class
                label = row.get("error_class", "")
            return [label, keys.seal(json.dumps(text), context)]

        return self.map_texts(value, seal)

    def open(self, keys: Keyring, stored: Text, /, **row: Any) -> Text:
        """The value as it is stored without keys. Raises ``MissingKey`` or ``DecryptError``."""
        if stored is None or not self.has_sealed(stored):
            return stored
        context = self.context(row)
        if not self.map_texts:
            return keys.open(stored, context)
        return self.map_texts(stored, lambda text, _: _open_text(keys, text, context))

    def reseal(self, keys: Keyring, stored: str, row: Fields) -> str:
        """Put everything in the value under the first key."""
        context = self.context(row)
        if not self.map_texts:
            return keys.seal(keys.open(stored, context), context)

        def reseal(text: Any, label: str) -> Any:
            return [label, keys.seal(json.dumps(_open_text(keys, text, context)), context)]

        return self.map_texts(stored, reseal)

    def has_sealed(self, stored: str) -> bool:
        """A quick test, which a plain text that quotes the prefix passes too."""
        return SEALED in stored if self.map_texts else stored.startswith(SEALED)

    def key_ids(self, stored: str) -> set[str | None]:
        """The keys that the value needs, with ``None`` if anything in it is plain."""
        if not self.map_texts:
            return {key_of(stored)}
        ids: set[str | None] = set()

        def collect(text: Any, _: str) -> Any:
            ids.add(None if isinstance(text, str) else key_of(text[1]))
            return text

        self.map_texts(stored, collect)
        return ids


class Reader(NamedTuple):
    """Opens values for people to read. It puts a marker in place of one that it cannot open."""

    keys: Keyring
    max_bytes: int | None = None
    #: Whether an altered value raises instead.
    strict: bool = False

    @property
    def sizes(self) -> dict[str, int]:
        """The parameters of a statement that reads only the start of what is too large."""
        limit = MAX_INT if self.max_bytes is None else min(sealed_size(self.max_bytes), MAX_INT)
        return {"max_bytes": limit, "header": HEADER}

    def value(self, column: Column, stored: str | None, size: int = 0, /, **row: Any) -> Any:
        """Decode a column of JSON. If the value is too large, its start and size are enough."""
        if stored is None:
            return None
        size = opened_size(size) if stored.startswith(SEALED) else size
        if self.max_bytes is not None and size > self.max_bytes:
            return Omitted(size)
        try:
            return decode_json(text := column.open(self.keys, stored, **row))
        except DecodeError:  # written by another program: show what is there
            return text
        except (MissingKey, DecryptError) as error:
            return self._marker(error)

    def texts(self, column: Column, stored: str, /, **row: Any) -> str:
        """Open a column of texts. One that cannot be opened hides none of the others."""
        if not column.map_texts or not column.has_sealed(stored):
            return stored

        def show(text: Any, label: str) -> str:
            try:
                return _open_text(self.keys, text, column.context(row))
            except (MissingKey, DecryptError) as error:
                return f"{label}: {self._marker(error)}" if label else str(self._marker(error))

        return column.map_texts(stored, show)

    def _marker(self, error: MissingKey | DecryptError) -> Encrypted:
        if isinstance(error, MissingKey):
            return Encrypted(error.key)
        if self.strict:
            raise error
        return Encrypted(None)


def error_class(message: str, traceback: object) -> str:
    """The label of an error. A reason that was given in words has no traceback, and no class."""
    name = message.partition(":")[0]
    return name if traceback and name.isidentifier() and len(name) <= 100 else ""


def _open_text(keys: Keyring, text: str | list[str], context: str) -> str:
    if isinstance(text, str):
        return text
    if key_of(text[1]) is None:
        raise DecryptError
    return str(json.loads(keys.open(text[1], context)))


def _apply(change: Change, text: Any, label: str = "") -> Any:
    return None if text is None else change(text, label if isinstance(text, str) else text[0])


def _in_errors(stored: str, change: Change) -> str:
    errors = json.loads(stored)
    for error in errors:
        message, traceback = error[2:4]
        label = error_class(message, traceback) if isinstance(message, str) else ""
        error[2:4] = _apply(change, message, label), _apply(change, traceback)
    return json.dumps(errors)


def _in_headline(stored: str, change: Change) -> str:
    """A plain headline is one line, and a sealed one is its pair on two lines."""
    text = _apply(change, stored.split("\n", 1) if "\n" in stored else stored)
    return text if isinstance(text, str) else "\n".join(text)


def _in_progress(stored: str, change: Change) -> str:
    done, total, note = json.loads(stored)
    return json.dumps([done, total, _apply(change, note)])


def _in_log(stored: str, change: Change) -> str:
    return json.dumps([[*line, _apply(change, message)] for *line, message in json.loads(stored)])


def _in_spec(stored: str, change: Change) -> str:
    """A schedule's options stay readable, except a ``Unique(key=)``, which stands for args."""
    spec = json.loads(stored)
    if not (unique := spec["unique"]) or not unique["key"]:
        return stored
    unique["key"] = _apply(change, unique["key"])
    return json.dumps(spec)


def _of_job(what: str, row: Fields) -> str:
    return f"{what} of job {row['job_id'] if 'job_id' in row else row['id']}"


def _of_kind(row: Fields) -> str:
    """A job's id is not known when its args are sealed, so they are bound to its kind.

    A failure hook's are a copy of the failed job's, which a process without the key can make.
    """
    return f"args of {row['kind'].removesuffix(HOOK_SUFFIX)}"


def _of_signal(row: Fields) -> str:
    return f"payload of {row['key']}"


def _of_message(row: Fields) -> str:
    return f"message to {row['key']}"


def _of_published(row: Fields) -> str:
    return _of_job(f"published {row['name']}", row)


def _of_call(row: Fields) -> str:
    """An undo's args and a payload keep their own context as they are copied.

    That lets a process without the key enqueue an undo or deliver a signal or a message.
    """
    if row.get("sort") == "undo":
        return _of_kind(json.loads(row["detail"]))
    if row.get("signal"):
        of_payload = _of_message if row["sort"] == "message" else _of_signal
        return of_payload({"key": row["signal"]})
    return _of_job(f"step {row['name']}", row)


_JOBS, _NOTE, _SCHEDULE = ("job", "history"), ("note",), ("schedule",)

ARGS = Column("args", _JOBS, "args", _of_kind, ("kind",))
OUTPUT = Column("outputs", ("history",), "output", partial(_of_job, "output"))
ERRORS = Column("errors", _JOBS, "errors", partial(_of_job, "errors"), (), _in_errors)
HEADLINE = Column("errors", ("history",), "error", partial(_of_job, "error"), (), _in_headline)
CALL = Column("steps", _NOTE, "body", _of_call, ("sort", "detail", "signal"), topic="step")
LOG = Column("logs", _NOTE, "body", partial(_of_job, "log"), (), _in_log, "log")
PROGRESS = Column(
    "progress", _NOTE, "body", partial(_of_job, "progress"), (), _in_progress, "progress"
)
PUBLISHED = Column("published", _NOTE, "body", _of_published, topic="published")
FORMER_SECRETS = Column("errors", _NOTE, "body", partial(_of_job, "secrets"), topic="secret")
PAYLOAD = Column("signals", ("signal",), "payload", _of_signal)
MESSAGE = Column("messages", ("message",), "payload", _of_message, ("key",))
SCHEDULE_ARGS = Column(
    "schedules", _SCHEDULE, "args", lambda row: _of_kind(json.loads(row["spec"])), ("spec",)
)
SCHEDULE_SPEC = Column(
    "schedules", _SCHEDULE, "spec", lambda row: f"key of schedule {row['name']}", (), _in_spec
)
ACTION_TARGET = Column("actions", ("action_log",), "target", lambda row: "target of an action")
ACTION_OUTCOME = Column("actions", ("action_log",), "outcome", lambda row: "outcome of an action")
SECRET = Column("unique secret", ("encryption",), "value", lambda row: "unique secret")

#: A column comes before those that it is copied to, so one pass of ``reencrypt`` usually suffices.
COLUMNS = [
    *(SECRET, SCHEDULE_ARGS, SCHEDULE_SPEC, PAYLOAD, MESSAGE, CALL, ARGS, ERRORS, HEADLINE, OUTPUT),
    *(PROGRESS, LOG, PUBLISHED, FORMER_SECRETS, ACTION_TARGET, ACTION_OUTCOME),
]

#: The primary key of each table that is scanned, with the types of its columns.
PRIMARY_KEYS = {
    "job": {"id": "bigint"},
    "history": {"id": "bigint"},
    "note": {"job_id": "bigint", "topic": "text", "name": "text"},
    "signal": {"key": "text"},
    "message": {"place": "bigint"},
    "schedule": {"name": "text"},
    "action_log": {"id": "bigint"},
    "encryption": {"name": "text"},
    "addition": {"job_id": "bigint", "digest": "text", "added_id": "bigint"},
}
