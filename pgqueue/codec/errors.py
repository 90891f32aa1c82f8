"""The errors of values that cannot be stored or read, and the path to the part at fault."""

import json
import sys
from typing import Self

_STEPS_SHOWN = 12
_KEY_SHOWN = 60


class Error(Exception):
    """The base of every pgqueue error."""


class InvalidInput(Error, ValueError):
    """An option, name, URL or value was refused. Nothing was stored."""


class EncodeError(InvalidInput):
    """A value could not be stored so that it comes back exactly as given."""


class Unreadable(Error):
    """This worker cannot read the job, though another release may.

    Raised for a job, it sends the job back without using an attempt. After a day of that the job
    is dead, unless ``wait_forever``.
    """

    def __init__(self, *args: object, wait_forever: bool = False) -> None:
        super().__init__(*args)
        self.wait_forever = wait_forever


class MissingKey(Unreadable):
    """This needs an encryption key that the process lacks. A job waits for a worker that has it."""

    def __init__(self, *args: object, key: str | None = None) -> None:
        super().__init__(*args, wait_forever=True)
        #: The key's id, or ``None`` if any key would do.
        self.key = key


class DecryptError(Unreadable):
    """An encrypted value is not as it was stored."""

    def __init__(self, message: str = "an encrypted value has been altered or damaged") -> None:
        super().__init__(message)


class DecodeError(Error):
    """Stored args no longer fit their class."""


def cannot_decrypt(key: str | None) -> MissingKey | DecryptError:
    """The error for a value that needs this key, or, with no key, for one that was altered."""
    if key is None:
        return DecryptError()
    return MissingKey(
        f"the data is encrypted with key {key}, which this process lacks:"
        " add it to Client(keys=) or PGQUEUE_KEYS",
        key=key,
    )


class FieldName(str):
    """A step through an attribute, shown as ``.name``, where a key is shown as ``["name"]``."""


class Mismatch(Exception):
    """A value or an annotation that cannot be stored. It never leaves the codec.

    Each container adds its step to the path as the exception passes, so values that fit pay
    nothing for paths. Messages name types and keys but never quote a value, which may be a secret.
    """

    def __init__(self, problem: str, *, declarable: bool = False) -> None:
        self.problem = problem
        #: Whether an annotation would have let the value through.
        self.declarable = declarable
        self.path: list[str | int] = []

    def at(self, step: str | int) -> Self:
        self.path.insert(0, step)
        return self

    def describe(self, root: str, how_to_declare: str = "") -> str:
        advice = f", or {how_to_declare}" if self.declarable and how_to_declare else ""
        path = "".join(map(_show, self.path[:_STEPS_SHOWN]))
        return f"{root}{path}{'...' * (len(self.path) > _STEPS_SHOWN)} {self.problem}{advice}"


class RefusedByClass(Mismatch):
    """The data fits a class's fields, but the class's own code raised ``error`` on it."""

    def __init__(self, name: str, error: Exception) -> None:
        super().__init__(f"is refused by {name}: {type(error).__name__}: {error}")
        self.error = error


def _show(step: str | int) -> str:
    if isinstance(step, FieldName):
        return f".{step}"
    return f"[{json.dumps(step[:_KEY_SHOWN] if isinstance(step, str) else step)}]"


def type_name(value: object) -> str:
    return "None" if value is None else type(value).__name__


def wrong_type(value: object, expected: str) -> Mismatch:
    refuse_django_rows(value.__class__)  # Not type(), because request.user is a proxy.
    return Mismatch(
        f"is of type {type_name(value)} where exactly {expected} is expected; "
        "change the value or the annotation"
    )


def refuse_django_rows(cls: type) -> None:
    """Raise ``Mismatch`` for the class of a Django model or queryset, with what to pass instead."""
    models = sys.modules.get("django.db.models")  # Without it there can be no such class.
    if models and issubclass(cls, models.Model):
        raise Mismatch(
            f"is a Django model ({cls.__name__}), which may have changed by the time the job runs; "
            "pass its key, .pk, and load it in the handler"
        )
    if models and issubclass(cls, models.QuerySet | models.Manager):
        raise Mismatch(
            "is a Django queryset; pass the keys of its rows, "
            'list(rows.values_list("pk", flat=True)), and load them in the handler'
        )


def how_to_install(extra: str) -> str:
    return (
        f"run `pip install 'path/to/clone[{extra}]'` or `pip install 'pgqueue[{extra}] @ git+URL'`,"
        " since the name alone is another project's on PyPI"
    )
