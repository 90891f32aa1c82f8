"""Why a value does not fit, and where in its container it is."""

import json
from typing import Self

_STEPS_SHOWN = 12
_KEY_SHOWN = 60


class Field(str):
    """A step through an attribute, shown as ``.name``, where a key is shown as ``["name"]``."""


class Misfit(Exception):
    """Collects its path while it propagates, so that values that fit pay nothing for paths.

    Messages name types and keys but never quote a value, which may be a secret.
    """

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path: list[str | int] = []

    def at(self, step: str | int) -> Self:
        self.path.insert(0, step)
        return self

    def describe(self, root: str) -> str:
        path = "".join(map(_show, self.path[:_STEPS_SHOWN]))
        return f"{root}{path}{'...' * (len(self.path) > _STEPS_SHOWN)} {self.problem}"


def _show(step: str | int) -> str:
    if isinstance(step, Field):
        return f".{step}"
    return f"[{json.dumps(step[:_KEY_SHOWN] if isinstance(step, str) else step)}]"


def type_name(value: object) -> str:
    return "None" if value is None else type(value).__name__
