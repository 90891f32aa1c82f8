"""A shape holds both directions for one annotation: a value to plain JSON data, and back.

Shapes check types. Sizes, and what JSON itself cannot hold, are checked on the plain data.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import Any

from pgqueue.codec import plain
from pgqueue.codec.misfit import Misfit, refuse_django_rows, type_name

JSON_TYPES: frozenset[type] = plain.SCALARS | {list, dict}


class Shape:
    """Values that JSON holds as they are. Subclasses convert."""

    def __init__(self, name: str, types: Iterable[type], stored: Iterable[type] = ()) -> None:
        self.name = name
        self.types = frozenset(types)  # the exact types of its values
        self.stored = frozenset(stored) or self.types  # and of their JSON
        self.verbatim = frozenset() if stored else self.types  # types with nothing more to check

    def accepts(self, value: Any) -> bool:
        """Whether this is the shape for a value, judged without descending into it."""
        return type(value) in self.types

    def claims(self, raw: Any) -> bool:
        """Whether this is the shape for stored data, judged without descending into it."""
        return type(raw) in self.stored

    def differs_from(self, other: "Shape") -> bool:
        """Whether data that both shapes claim, if there is any, means the same to both."""
        return self.stored & other.stored <= self.verbatim & other.verbatim

    def dump(self, value: Any, walk: "Walk") -> Any:
        return self.admit(value)

    def load(self, raw: Any) -> Any:
        if type(raw) not in self.stored:
            raise self.mismatch(raw)
        return raw

    def to_text(self, value: object, depth: int = 1, *, tuples: bool = False) -> str:
        """The JSON of a value that lies ``depth`` levels down in the args.

        With ``tuples``, one counts as a list wherever no type is declared for it.
        """
        try:
            raw = self.dump(value, Walk())
            return plain.write(raw, plain.MAX_BYTES, depth=depth, tuples=tuples)
        except RecursionError:
            raise plain.too_deep() from None

    def admit(self, value: Any) -> Any:
        """Return a value of this shape's types, taking a subclass of a JSON type as its base."""
        if type(value) in self.types:
            return value
        if type(base := plain.as_plain(value)) in self.types:
            return base
        raise self.mismatch(value)

    def mismatch(self, value: object) -> Misfit:
        refuse_django_rows(value.__class__)
        return Misfit(
            f"is of type {type_name(value)} where exactly {self.name} is expected; "
            "change the value or the annotation"
        )


class Walk:
    """One dump. It stops at cycles, and converts a shared object once and not once per path."""

    def __init__(self) -> None:
        self._depth = 0
        self._done: dict[tuple[int, Shape], tuple[object, object]] = {}

    def dump(self, shape: Shape, value: object, step: str | int) -> Any:
        if type(value) in shape.verbatim:
            return value
        key = id(value), shape
        if key not in self._done:
            self._depth += 1
            try:
                if self._depth > plain.MAX_DEPTH:
                    raise plain.too_deep()
                # Holding the value keeps its id from being reused.
                self._done[key] = shape.dump(value, self), value
            except Misfit as misfit:
                raise misfit.at(step) from None
            self._depth -= 1
        return self._done[key][0]


def load_at(shape: Shape, step: str | int, raw: object) -> Any:
    """Load one part of a container."""
    if type(raw) in shape.verbatim:
        return raw
    try:
        return shape.load(raw)
    except Misfit as misfit:
        raise misfit.at(step) from None


class Anything(Shape):
    """JSON values, which the check of the plain data covers in full."""

    def __init__(self) -> None:
        super().__init__("Any", JSON_TYPES)

    def dump(self, value: Any, walk: Walk) -> Any:
        return value


class Untyped(Anything):
    """A value with no annotation at all, in which a tuple counts as a list."""

    def dump(self, value: Any, walk: Walk) -> Any:
        return plain.decode_json(self.to_text(value))

    def to_text(self, value: object, depth: int = 1, *, tuples: bool = False) -> str:
        return plain.write(value, plain.MAX_BYTES, depth=depth, tuples=True)


class Converted(Shape):
    """A type that is stored as one string or number."""

    def __init__(
        self, cls: type, write: Callable[[Any], Any], read: Callable[[Any], Any], stored: type = str
    ) -> None:
        super().__init__(cls.__name__, [cls], [stored])
        self.write, self.read = write, read

    def dump(self, value: Any, walk: Walk) -> Any:
        return self.write(self.admit(value))

    def load(self, raw: Any) -> Any:
        if type(raw) not in self.stored:
            raise self.mismatch(raw)
        try:
            return self.read(raw)
        except (ValueError, ArithmeticError, LookupError, OSError):
            raise Misfit(f"cannot be read as {self.name}") from None


class Choice(Shape):
    """An enum or a Literal, from pairs of a value and its stored form."""

    def __init__(self, name: str, pairs: list[tuple[Any, Any]]) -> None:
        super().__init__(name, (type(v) for v, _ in pairs), [type(raw) for _, raw in pairs])
        # The keys include the type, because 1 == 1.0 == True.
        self._raws = {(type(value), value): raw for value, raw in pairs}
        self._values = {(type(raw), raw): value for value, raw in pairs}

    def accepts(self, value: Any) -> bool:
        return type(value) in self.types and (type(value), value) in self._raws

    def claims(self, raw: Any) -> bool:
        return type(raw) in self.stored and (type(raw), raw) in self._values

    def differs_from(self, other: Shape) -> bool:
        return all(
            not other.claims(raw) or (type(value) is kind and kind in other.verbatim)
            for (kind, raw), value in self._values.items()
        )

    def dump(self, value: Any, walk: Walk) -> Any:
        member = value if self.accepts(value) else plain.as_plain(value)
        if not self.accepts(member):
            raise Misfit(f"(of type {type_name(value)}) is not a member of {self.name}")
        return self._raws[type(member), member]

    def load(self, raw: Any) -> Any:
        if not self.claims(raw):
            raise Misfit(f"(of type {type_name(raw)}) is not a member of {self.name}")
        return self._values[type(raw), raw]


class Items(Shape):
    """A list or a tuple, of one shape throughout or of one shape for each position."""

    def __init__(self, cls: type, items: Shape | list[Shape]) -> None:
        super().__init__(cls.__name__, [cls], [list])
        self.cls, self.items = cls, items
        self.holds_scalars = isinstance(items, Shape) and items.verbatim == items.types
        self._verbatim_items = items.verbatim if isinstance(items, Shape) else None

    def dump(self, value: Any, walk: Walk) -> Any:
        value = self.admit(value)
        if self._all_verbatim(value):
            return list(value)
        return list(map(walk.dump, self._shapes(value), value, range(len(value))))

    def load(self, raw: Any) -> Any:
        if type(raw) is not list:
            raise self.mismatch(raw)
        if self._all_verbatim(raw):
            return raw if self.cls is list else self._collect(raw)
        return self._collect(list(map(load_at, self._shapes(raw), range(len(raw)), raw)))

    def _collect(self, items: list[Any]) -> Any:
        return self.cls(items)

    def _all_verbatim(self, items: Any) -> bool:
        if (verbatim := self._verbatim_items) is None:
            return False
        for item in items:  # noqa: SIM110  # For a few items a loop is far quicker than all().
            if type(item) not in verbatim:
                return False
        return True

    def _shapes(self, items: Any) -> Iterator[Shape]:
        if isinstance(self.items, Shape):
            return repeat(self.items)
        if len(items) != len(self.items):
            raise Misfit(f"has {len(items)} items but is declared with {len(self.items)}")
        return iter(self.items)


class Members(Items):
    """A set, stored in sorted order so that equal sets give equal text."""

    def dump(self, value: Any, walk: Walk) -> Any:
        items = super().dump(value, walk)
        plain.check(items, plain.MAX_BYTES)
        return sorted(items, key=plain.sorted_text)

    def _collect(self, items: list[Any]) -> Any:
        try:
            members = self.cls(items)
        except TypeError:
            raise Misfit(f"has an item that cannot be in a {self.name}") from None
        if len(members) != len(items):
            raise Misfit(f"repeats an item but is declared as {self.name}")
        return members


class Entries(Shape):
    """A dict whose keys are all stored as strings, or all as integers written in strings."""

    def __init__(self, key: Shape, value: Shape) -> None:
        super().__init__("dict", [dict], [dict])
        if key.stored != {str} and key.stored != {int}:
            raise Misfit(f"has {key.name} keys; use str, int, UUID or an enum of str or int")
        self.key, self.value = key, value

    def dump(self, value: Any, walk: Walk) -> Any:
        value = self.admit(value)
        if self._all_verbatim(value):
            return value
        names = [self._dump_key(key, walk) for key in value]
        items = map(walk.dump, repeat(self.value), value.values(), names)
        return self._collect(names, items)

    def load(self, raw: Any) -> Any:
        if type(raw) not in self.stored:
            raise self.mismatch(raw)
        if self._all_verbatim(raw):
            return raw
        keys = [self._load_key(name) for name in raw]
        return self._collect(keys, map(load_at, repeat(self.value), raw, raw.values()))

    def _all_verbatim(self, entries: dict[Any, Any]) -> bool:
        keys_fit = (self.key.verbatim & {str}).issuperset(map(type, entries))
        return keys_fit and self.value.verbatim.issuperset(map(type, entries.values()))

    def _dump_key(self, key: object, walk: Walk) -> str:
        if self.key.verbatim == {str} and not isinstance(key, str):
            raise plain.key_misfit(key)
        try:
            raw = self.key.dump(key, walk)
            plain.check(raw, plain.MAX_BYTES)
        except Misfit as misfit:
            raise Misfit(f"has a key that {misfit.problem}") from None
        return str(plain.as_plain(raw))

    def _load_key(self, name: str) -> Any:
        try:
            return self.key.load(int(name) if int in self.key.stored else name)
        except (Misfit, ValueError, TypeError):
            raise Misfit(f"is a key that cannot be read as {self.key.name}").at(name) from None

    @staticmethod
    def _collect(keys: list[Any], items: Iterable[Any]) -> dict[Any, Any]:
        entries = dict(zip(keys, items, strict=True))
        if len(entries) != len(keys):
            raise Misfit("has two keys that stand for the same thing")
        return entries


class OneOf(Shape):
    """A union. Nothing marks the member in the stored data, so the members must differ."""

    def __init__(self, members: list[Shape]) -> None:
        super().__init__(
            " | ".join(member.name for member in members),
            [cls for member in members for cls in member.types],
            [cls for member in members for cls in member.stored],
        )
        self.members = members
        self.verbatim = frozenset(cls for member in members for cls in member.verbatim)

    def dump(self, value: Any, walk: Walk) -> Any:
        value = self.admit(value)
        if type(value) in self.verbatim:
            return value
        fitting = [member for member in self.members if type(value) in member.types]
        if len(fitting) > 1:
            fitting = [member for member in fitting if member.accepts(value)]
        return self._only(fitting).dump(value, walk)

    def load(self, raw: Any) -> Any:
        if type(raw) in self.verbatim:
            return raw
        if type(raw) not in self.stored:
            raise self.mismatch(raw)
        fitting = [member for member in self.members if type(raw) in member.stored]
        if len(fitting) > 1:
            fitting = [member for member in fitting if member.claims(raw)]
        return self._only(fitting).load(raw)

    def _only(self, fitting: list[Shape]) -> Shape:
        if len(fitting) != 1:
            raise Misfit(f"fits {'more than one' if fitting else 'none'} of {self.name}")
        return fitting[0]
