"""Loads the files under ``sql/``."""

import re
from collections.abc import Callable
from functools import cached_property
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

from pgqueue.model import checks

_COMMENT = re.compile(r"^ *--.*\n| *--.*", re.MULTILINE)
_SCHEMA = re.compile("[a-z_][a-z0-9_]{0,47}")


def check_schema_name(schema: object) -> str:
    if not isinstance(schema, str) or not _SCHEMA.fullmatch(schema):
        raise checks.refuse("schema", "up to 48 lower-case letters, digits and _", schema)
    return schema


def _root() -> Traversable:
    packaged = resources.files("pgqueue") / "sql"
    checkout = Path(__file__).parents[2]
    if not packaged.is_dir() and (checkout / "pyproject.toml").is_file():
        return checkout / "sql"
    return packaged


class Statements(dict[str, str]):
    """The queries of one database and schema by name, each read when first used."""

    def __init__(
        self, dialect: str, place: Callable[[str], str], respell: Callable[[str], str]
    ) -> None:
        """``place`` puts the schema's name in; ``respell`` suits a query to the library."""
        self._dialect, self._place, self._respell = dialect, place, respell

    def __missing__(self, name: str) -> str:
        files = (
            _root() / folder / "queries" / f"{name}.sql" for folder in (self._dialect, "shared")
        )
        text = next(file for file in files if file.is_file()).read_text("utf-8")
        self[name] = self.compile(_COMMENT.sub("", text).strip())
        return self[name]

    def compile(self, query: str) -> str:
        return self._place(self._respell(query))

    @cached_property
    def latest_version(self) -> int:
        return max(self.migrations("up"))

    def migrations(self, direction: str) -> dict[int, list[str]]:
        """The statements of each version, going "up" or "down"."""
        return {
            int(file.name.partition("_")[0]): [
                self._place(statement).strip().removesuffix(";")
                for statement in _COMMENT.sub("", file.read_text("utf-8")).split(";\n\n")
            ]
            for file in (_root() / self._dialect / "migrations").iterdir()
            if file.name.endswith(f".{direction}.sql")
        }

    def record_migration(self, version: int, direction: str) -> str:
        if direction == "up":
            return self._place(f"INSERT INTO pgqueue.migration VALUES ({version})")
        return self._place(f"DELETE FROM pgqueue.migration WHERE version = {version}")
