"""Loads the files under ``sql/``."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

from pgqueue.drivers.dialects import Dialect, check_portable
from pgqueue.model import checks, releases

_COMMENT = re.compile(r"^ *--.*\n| *--.*", re.MULTILINE)
_HEADER = re.compile(r"^-- name: (\w+)\n", re.MULTILINE)
_OLDEST_RELEASE = re.compile(r"-- oldest release: (.+)")
_PARAMETER = re.compile(r"(?<![:\w]):([a-z_]+)")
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


@cache
def named_statements(folder: str) -> dict[str, str]:
    """The statements in one folder of ``sql/``, by name and without their comments."""
    found: dict[str, str] = {}
    for file in _files(_root() / folder):
        _, *parts = _HEADER.split(file.read_text("utf-8"))
        for name, text in zip(parts[::2], parts[1::2], strict=True):
            if name in found:
                raise ValueError(f"sql/{folder} has two statements named {name}")
            found[name] = _COMMENT.sub("", text).strip()
    return found


def _files(folder: Traversable) -> Iterator[Traversable]:
    for entry in folder.iterdir():
        if entry.is_file() and entry.name != "schema.sql":
            yield entry
        elif entry.is_dir() and entry.name != "migrations":
            yield from _files(entry)


@cache
def _read_migrations(database: str, direction: str) -> dict[int, str]:
    return {
        int(file.name.partition("_")[0]): file.read_text("utf-8")
        for file in (_root() / database / "migrations").iterdir()
        if file.name.endswith(f".{direction}.sql")
    }


class Statements(dict[str, str]):
    """The queries of one database and schema by name, each compiled when first used.

    :param parameter: how the library spells a named parameter, such as ``"%({})s"``.
    """

    def __init__(self, dialect: Dialect, schema: str, parameter: str = ":{}") -> None:
        self.dialect, self.schema = dialect, check_schema_name(schema)
        self._parameter = parameter.format(r"\1")

    def __missing__(self, name: str) -> str:
        own = named_statements(self.dialect.name).get(name)
        if own and self.dialect.name == "postgres":
            self[name] = self._spell(own)
        else:
            self[name] = self.compile(own or named_statements("shared")[name])
        return self[name]

    def compile(self, query: str) -> str:
        """Spell a query that is written as the shared ones are."""
        check_portable(query)
        return self._spell(query)

    def _spell(self, query: str) -> str:
        return self.place(_PARAMETER.sub(self._parameter, self.dialect.expand(query)))

    def place(self, sql: str) -> str:
        """Put in the schema and the clock."""
        prefix = self.dialect.prefix.format(self.schema)
        return sql.replace("pgqueue.now()", self.dialect.now).replace("pgqueue.", prefix)

    @cached_property
    def latest_version(self) -> int:
        return max(_read_migrations(self.dialect.name, "up"))

    def objects(self, kind: str) -> list[str]:
        """The name of each TABLE, VIEW or SEQUENCE that ``schema.sql`` has for roles to use."""
        text = (_root() / self.dialect.name / "schema.sql").read_text("utf-8")
        return re.findall(rf"^CREATE {kind} pgqueue\.(\w+)", text, re.MULTILINE)

    def migrations(self, direction: str) -> dict[int, list[str]]:
        """The statements of each version, going "up" or "down", with the one that records it."""
        found = {}
        for version, text in _read_migrations(self.dialect.name, direction).items():
            statements = _COMMENT.sub("", text).split(";\n\n")
            if direction == "down":
                statements.insert(0, f"DELETE FROM pgqueue.migration WHERE version = {version}")
            elif oldest := _OLDEST_RELEASE.match(text):
                release = releases.as_number(oldest[1])
                statements.append(f"INSERT INTO pgqueue.migration VALUES ({version}, {release})")
            else:  # the first two are older than that column
                statements.append(f"INSERT INTO pgqueue.migration VALUES ({version})")
            found[version] = [self.place(each).strip().removesuffix(";") for each in statements]
        return found
