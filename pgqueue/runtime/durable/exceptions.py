"""Saves an exception as JSON, and rebuilds it so that the same ``except`` clauses catch it.

Rebuilding imports nothing and calls no constructor. It only sets plain values on a new instance of
an exception class that is already loaded.
"""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import GetSetDescriptorType, MemberDescriptorType, NoneType
from typing import Any, NoReturn

from pgqueue.model.errors import DecodeError
from pgqueue.runtime.tracebacks import text_of

#: Characters of JSON. A larger attribute is not saved, and a longer message is cut.
MAX_ATTRIBUTE = 65_536
#: Values within one attribute. The count also ends the walk of a value that contains itself.
MAX_VALUES = 10_000
#: How many links of a chain of causes are saved.
MAX_CAUSES = 3

#: A slot, or a field of a built-in class.
_FIELD = (MemberDescriptorType, GetSetDescriptorType)

ADVICE = "catch the exception inside the step, decide there, and return the decision"


def dump(error: BaseException, redact: Callable[[str], str], causes: int = MAX_CAUSES) -> Any:
    """The exception as JSON values. An attribute that ``redact`` would change is left out."""
    attributes = dict(_attributes_of(error))
    kept = {name: text for name, value in attributes.items() if (text := _json(value, redact))}
    missing = attributes.keys() - kept
    if hasattr(type(error), "__getattr__"):  # it may forward to what is missing, as HTTPError does
        with suppress(Exception):
            forwarded = {name for each in missing for name in dir(attributes[each])}
            missing |= forwarded.difference(kept, dir(type(error)))
    # An outer step may fail with the rebuilt exception of an inner one.
    missing.update(vars(type(error)).get("_missing_attributes", ()))
    saved: dict[str, Any] = {
        "module": str(type(error).__module__),
        "class": type(error).__qualname__,
        "message": redact(text_of(error))[:MAX_ATTRIBUTE],
        "attributes": {
            name: json.loads(text) for name, text in kept.items() if name not in missing
        },
        "missing": sorted(name for name in missing if not name.startswith("__")),
    }
    if isinstance(error, BaseExceptionGroup):
        members = [dump(member, redact, causes) for member in error.exceptions]
        saved["group"] = [redact(error.message), members]
    if causes and error.__cause__ is not None:
        saved["cause"] = dump(error.__cause__, redact, causes - 1)
    return saved


def load(saved: Any, on_missing: Callable[[str], NoReturn]) -> BaseException:
    """The exception, or ``DecodeError`` if its class is not loaded or cannot be instantiated.

    Reading an attribute that was not saved calls ``on_missing`` with the reason.
    """
    path = f"{saved['module']}.{saved['class']}"
    if not (classes := _loaded_classes(saved["module"], saved["class"])):
        raise DecodeError(f"the class {path} is not loaded: import it first, or {ADVICE}")
    try:
        return _rebuild(classes, saved, on_missing)
    except DecodeError:
        raise
    except Exception as error:  # such as a class of an extension module, with state of its own
        raise DecodeError(f"a {path} cannot be rebuilt: {ADVICE}") from error


def _attributes_of(error: BaseException) -> Iterator[tuple[str, Any]]:
    """Those in its ``__dict__``, in slots, and in the fields of built-in classes."""
    for cls in type(error).__mro__:
        for name, field in vars(cls).items() if cls is not BaseExceptionGroup else ():
            # Printing an AttributeError reads its `obj`, which must not stop the job.
            is_skipped = name.startswith("__") or (cls, name) == (AttributeError, "obj")
            if isinstance(field, _FIELD) and not is_skipped:
                with suppress(Exception):  # it is not set
                    value = field.__get__(error)
                    if name != "args":
                        yield name, value
                    elif not isinstance(error, BaseExceptionGroup):
                        yield name, list(value)
    yield from vars(error).items()


def _json(value: object, redact: Callable[[str], str]) -> str | None:
    """Its text, if it would come back as exactly the same value and hides no secret."""
    unseen = [value]
    for _ in range(MAX_VALUES):
        if not unseen:
            with suppress(ValueError, RecursionError):
                text = json.dumps(value, allow_nan=False, ensure_ascii=False)
                if len(text) <= MAX_ATTRIBUTE and redact(text) == text:
                    return text
            break
        each: Any = unseen.pop()
        if type(each) is list:
            unseen += each[:MAX_VALUES]
        elif type(each) is dict and all(type(key) is str for key in each):
            unseen += each.values()
        elif type(each) not in (NoneType, bool, int, float, str):
            break
        if len(unseen) > MAX_VALUES or (type(each) is str and redact(each) != each):
            break
    return None


def _loaded_classes(module: str, name: str) -> list[type[BaseException]]:
    """There may be several, for a class that a function makes, as botocore's clients do."""
    found: Any = sys.modules.get(module)
    for part in name.split("."):  # not by getattr, with which a lazy module would import
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type) and issubclass(found, BaseException):
        return [found]
    classes = [BaseException]
    for cls in classes:
        classes += type.__subclasses__(cls)
    return [
        cls
        for cls in dict.fromkeys(reversed(classes))
        if (cls.__module__, cls.__qualname__) == (module, name)
        and "_missing_attributes" not in vars(cls)
    ]


def _rebuild(
    classes: list[type[BaseException]], saved: Any, on_missing: Callable[[str], NoReturn]
) -> BaseException:
    """Use the class itself if that gives the same message, and otherwise a subclass."""
    is_whole = len(classes) == 1 and not saved["missing"]
    error = _instantiate(classes[0], saved, on_missing) if is_whole else None
    if error is None or text_of(error) != saved["message"]:
        error = _instantiate(_subclass(classes, saved, on_missing), saved, on_missing)
    if cause := saved.get("cause"):
        try:
            rebuilt = load(cause, on_missing)
        except DecodeError:  # handlers seldom look at a cause, so this does not stop the job
            rebuilt = Exception(f"{cause['class']}: {cause['message']}")
        object.__setattr__(error, "__cause__", rebuilt)
    return error


def _instantiate(
    cls: type[BaseException], saved: Any, on_missing: Callable[[str], NoReturn]
) -> BaseException:
    builtin: Any = cls
    while builtin.__module__ != "builtins":
        builtin = builtin.__base__
    message, members = saved.get("group", ("", []))
    group = (message, [load(member, on_missing) for member in members]) if members else ()
    error: BaseException = builtin.__new__(cls, *group)
    for name, value in saved["attributes"].items():
        fields = (vars(base).get(name) for base in cls.__mro__)
        if (field := next((each for each in fields if isinstance(each, _FIELD)), None)) is None:
            vars(error)[name] = value
        elif value is not None or not hasattr(error, name):  # OSError tells None from unset
            field.__set__(error, value)
    return error


def _subclass(
    classes: list[type[BaseException]], saved: Any, on_missing: Callable[[str], NoReturn]
) -> type[BaseException]:
    """A subclass of the same name, with the saved message and guards for missing attributes."""
    name, message = classes[0].__name__, saved["message"]

    class Missing:
        def __set_name__(self, owner: type, attribute: str) -> None:
            self._attribute = attribute

        def __get__(self, error: object, owner: type) -> object:
            if error is None:
                return self
            on_missing(f"{name}.{self._attribute} could not be saved: {ADVICE}")

    def no_attribute(error: object, attribute: str) -> NoReturn:
        raise AttributeError(f"{name!r} object has no attribute {attribute!r}")

    namespace: dict[str, object] = {each: Missing() for each in saved["missing"]}
    if saved["missing"]:  # the class's own __getattr__ would look for what is missing
        namespace["__getattr__"] = no_attribute
    namespace |= {
        "__module__": saved["module"],
        "__qualname__": saved["class"],
        "__str__": lambda _: message,
        "__repr__": lambda _: f"{name}({message!r})",
        "_missing_attributes": saved["missing"],
    }
    return type(name, tuple(classes), namespace)
