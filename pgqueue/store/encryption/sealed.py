"""Where the sealed values are within a column.

Most columns hold JSON, which is sealed whole. Errors, logs and progress hold free text, which could
imitate any prefix. So a sealed text is stored as a pair: a readable label, and the sealed value.
"""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from pgqueue.codec import decode_json
from pgqueue.codec.keys import HEADER, SEALED, Keyring, key_of, opened_size, sealed_size
from pgqueue.model.checks import MAX_INT
from pgqueue.model.errors import DecodeError, DecryptError, MissingKey
from pgqueue.model.records import Encrypted, Omitted


class Layout(Protocol):
    def key_ids(self, stored: str) -> set[str | None]:
        """The keys that it needs, with ``None`` if anything in it is plain."""

    def reseal(self, keys: Keyring, stored: str) -> str:
        """With everything in it under the first key."""


class Whole:
    """JSON."""

    def key_ids(self, stored: str) -> set[str | None]:
        return {key_of(stored)}

    def reseal(self, keys: Keyring, stored: str) -> str:
        return keys.reseal(stored)


class Headline:
    """One line of text. The pair of a sealed one takes two lines."""

    def key_ids(self, stored: str) -> set[str | None]:
        return {_key_of_text(self._text(stored))}

    def reseal(self, keys: Keyring, stored: str) -> str:
        return "\n".join(_reseal_text(keys, self._text(stored)))

    def seal(self, keys: Keyring, line: str, label: str) -> str:
        return "\n".join(seal_text(keys, line, label)) if keys else line

    def open(self, keys: Keyring, stored: str) -> str:
        return open_text(keys, self._text(stored))

    def show(self, keys: Keyring, stored: str) -> str:
        return show_text(keys, self._text(stored))

    def _text(self, stored: str) -> str | list[str]:
        return stored.split("\n", 1) if "\n" in stored else stored


class Entries(NamedTuple):
    """A JSON list of entries, or ``one`` alone. Each is a list whose texts begin at ``start``."""

    start: int
    one: bool = False

    def key_ids(self, stored: str) -> set[str | None]:
        return {_key_of_text(entry[at]) for entry, at in self._texts(json.loads(stored))}

    def reseal(self, keys: Keyring, stored: str) -> str:
        for entry, at in self._texts(parsed := json.loads(stored)):
            is_plain_error = self is ERRORS and at == self.start and isinstance(entry[at], str)
            label = class_of(*entry[at:]) if is_plain_error else ""
            entry[at] = _reseal_text(keys, entry[at], label)
        return json.dumps(parsed)

    def open(self, keys: Keyring, stored: str) -> str:
        for entry, at in self._texts(parsed := json.loads(stored)):
            entry[at] = open_text(keys, entry[at])
        return json.dumps(parsed)

    def _texts(self, parsed: Any) -> Iterator[tuple[list[Any], int]]:
        for entry in [parsed] if self.one else parsed:
            yield from (
                (entry, at) for at in range(self.start, len(entry)) if entry[at] is not None
            )


class ScheduleSpec:
    """The options of a schedule's job. Its ``Unique(key=)`` stands for args, and so is sealed."""

    def key_ids(self, stored: str) -> set[str | None]:
        unique = json.loads(stored)["unique"]
        return {_key_of_text(unique["key"])} if unique and unique["key"] else set()

    def reseal(self, keys: Keyring, stored: str) -> str:
        return self._with_key(stored, lambda key: _reseal_text(keys, key))

    def open(self, keys: Keyring, stored: str) -> str:
        return self._with_key(stored, lambda key: open_text(keys, key))

    def show(self, keys: Keyring, stored: str) -> str:
        return self._with_key(stored, lambda key: show_text(keys, key))

    def _with_key(self, stored: str, change: Callable[[Any], Any]) -> str:
        spec = json.loads(stored)
        if not (unique := spec["unique"]) or not unique["key"]:
            return stored
        unique["key"] = change(unique["key"])
        return json.dumps(spec)


WHOLE, HEADLINE, SCHEDULE_SPEC = Whole(), Headline(), ScheduleSpec()
ERRORS = Entries(start=2)
NOTES: dict[str, Layout] = {"progress": Entries(2, one=True), "log": Entries(4)}


def seal_note(keys: Keyring, topic: str, body: str) -> str:
    return NOTES[topic].reseal(keys, body) if keys else body


def class_of(message: str, traceback: str | None) -> str:
    """The class of an error. A reason that was given in words has no traceback, and no class."""
    name = message.partition(":")[0]
    return name if traceback and name.isidentifier() and len(name) <= 100 else ""


def seal_text(keys: Keyring, text: str | None, label: str = "") -> Any:
    return [label, keys.seal(json.dumps(text))] if keys and text is not None else text


def open_text(keys: Keyring, stored: str | list[str]) -> str:
    if isinstance(stored, str):
        return stored
    if key_of(stored[1]) is None:
        raise DecryptError
    return str(json.loads(keys.open(stored[1])))


def show_text(keys: Keyring, stored: str | list[str]) -> str:
    return str(Reader(keys).text(stored))


def show_json(keys: Keyring, stored: str) -> Any:
    return Reader(keys).value(stored)


class Reader(NamedTuple):
    """Gives a marker in place of what it cannot open, so that one value hides no other."""

    keys: Keyring
    max_bytes: int | None = None
    #: Whether an altered value raises instead.
    strict: bool = False

    @property
    def sizes(self) -> dict[str, int]:
        """The parameters of a statement that reads only the start of what is too large."""
        limit = MAX_INT if self.max_bytes is None else min(sealed_size(self.max_bytes), MAX_INT)
        return {"max_bytes": limit, "header": HEADER}

    def value(self, stored: str | None, size: int = 0) -> Any:
        """Of one that is too large, the start is enough."""
        if stored is None:
            return None
        size = opened_size(size) if stored.startswith(SEALED) else size
        if self.max_bytes is not None and size > self.max_bytes:
            return Omitted(size)
        try:
            return decode_json(text := self.keys.open(stored))
        except DecodeError:  # written by another program: show what is there
            return text
        except (MissingKey, DecryptError) as error:
            return self._marker(error)

    def text(self, stored: str | list[str] | None) -> Any:
        if not isinstance(stored, list):
            return stored
        try:
            return open_text(self.keys, stored)
        except (MissingKey, DecryptError) as error:
            label, marker = stored[0], str(self._marker(error))
            return f"{label}: {marker}" if label else marker

    def _marker(self, error: MissingKey | DecryptError) -> Encrypted:
        if isinstance(error, MissingKey):
            return Encrypted(error.key)
        if self.strict:
            raise error
        return Encrypted(None)


def _key_of_text(stored: str | list[str]) -> str | None:
    return None if isinstance(stored, str) else key_of(stored[1])


def _reseal_text(keys: Keyring, stored: str | list[str], label: str = "") -> Any:
    return seal_text(keys, open_text(keys, stored), label if isinstance(stored, str) else stored[0])
