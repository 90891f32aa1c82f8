"""Types that the application teaches the codec."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from pgqueue.codec.misfit import Misfit
from pgqueue.codec.shapes import JSON_TYPES, Shape, Walk
from pgqueue.model import checks
from pgqueue.model.errors import InvalidInput

T = TypeVar("T")


class Recipe(NamedTuple):
    stored_as: Any
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


_recipes: dict[type, Recipe] = {}
_in_use: set[type] = set()


def register_type(
    cls: type[T], *, encode: Callable[[T], Any], decode: Callable[[Any], T], stored_as: Any = str
) -> None:
    """Let ``cls`` be used in the annotations of args, parameters and return values.

    Call it where the class is defined, so that producers and workers both do.

    :param encode: turns a value into a ``stored_as``.
    :param decode: turns that back into an equal value. Every enqueue checks that it does.
    :param stored_as: any type that can be stored, such as ``int`` or ``tuple[Decimal, str]``.
    """
    if not isinstance(cls, type) or cls in JSON_TYPES:
        raise checks.refuse("the type to register", "a class that JSON does not hold", cls)
    for what, function in (("encode", encode), ("decode", decode)):
        if not callable(function):
            raise checks.refuse(f"register_type({what})", "a function", function)
    # A notebook or a reloaded module may register it again, with new functions.
    same_form = cls in _recipes and _recipes[cls].stored_as == stored_as
    if cls in _in_use and not same_form:
        raise InvalidInput(
            f"{cls.__qualname__} is already in use, and would be stored in two ways: "
            "register it right after its definition"
        )
    _recipes[cls] = Recipe(stored_as, encode, decode)


def recipe_for(cls: type) -> Recipe | None:
    return _recipes.get(cls)


def note_use(cls: type) -> None:
    """An encoder or decoder now depends on how this class is stored."""
    _in_use.add(cls)


class Custom(Shape):
    """A registered type, stored as the ``inner`` shape."""

    def __init__(self, cls: type, inner: Shape) -> None:
        super().__init__(cls.__name__, [cls], inner.stored)
        self._cls, self._inner = cls, inner
        self._has_equality = any("__eq__" in vars(base) for base in cls.__mro__[:-1])

    @property
    def _recipe(self) -> Recipe:
        return _recipes[self._cls]

    def dump(self, value: Any, walk: Walk) -> Any:
        raw = self._inner.dump(self._call(self._recipe.encode, self.admit(value)), walk)
        back = self.load(raw)
        # An array's == gives an array, so only a plain False counts against it.
        unequal = self._has_equality and (back == value) is False
        if unequal or self._inner.dump(self._call(self._recipe.encode, back), walk) != raw:
            raise Misfit(f"would come back changed; make {self.name}'s decode undo its encode")
        return raw

    def load(self, raw: Any) -> Any:
        value = self._call(self._recipe.decode, self._inner.load(raw))
        if type(value) not in self.types:
            raise Misfit(f"is decoded as {type(value).__name__}; make decode return {self.name}")
        return value

    def _call(self, function: Callable[[Any], Any], value: Any) -> Any:
        try:
            return function(value)
        except Exception as error:
            raise Misfit(f"is refused by {self.name}: {type(error).__name__}: {error}") from error
