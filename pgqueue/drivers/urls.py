"""Database URLs, as libpq and SQLAlchemy read them.

Any part of a malformed URL may be a password, so no message here quotes more than the scheme,
or the name of an option where no password can reach.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from urllib.parse import parse_qsl, quote, unquote, urlencode

from pgqueue.model.errors import InvalidInput

_POSTGRES_SCHEME = re.compile(r"(postgres|postgresql|postgis|pgsql|psql)(\+psycopg2?)?")
_SQLITE_SCHEME = re.compile(r"sqlite(\+pysqlite)?")
_URL = re.compile(r"([A-Za-z][\w+.-]{0,40})://(.*)", re.ASCII | re.DOTALL)
_KEYWORDS = re.compile(r"\w+\s*=")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
# libpq ends the credentials at the first "@", unless a "/" comes before it.
_POSTGRES_PARTS = re.compile(r"((?:[^@/]*@)?)([^?]*)(.*)")
# Cloud SQL's socket and then the database, as django-environ reads them.
_CLOUD_SQL = re.compile(r"//?(cloudsql/[^/]+:[^/]+)/([^/]+)")
_HOST_AND_PORT = re.compile(r"([\w.-]+):([0-9]+)")
_OPTION_IN_URL = re.compile(r"[?&]([^=&]*)=[^&]*")
_OPTION_IN_KEYWORDS = re.compile(r"([^\s=]+)\s*=\s*(?:'(?:\\.|[^'\\])*'|(?:\\.|\S)*)")
_SQLITE_OPTIONS = ("vfs", "mode", "cache", "nolock", "psow", "immutable", "modeof")

_FORMS = (
    "write postgresql://user:password@host/dbname, 'host=... dbname=...', "
    "sqlite:///relative.db or sqlite:////absolute.db"
)
_ESCAPE = (
    "percent-encode the user name, password and options (@ is %40, / is %2F, ? is %3F, % is %25)"
)
_QUOTE = "put single quotes around a value that is empty or has spaces"


@dataclass(frozen=True)
class PostgresUrl:
    """A connection string that libpq accepts. It may hold a password, so repr leaves it out."""

    conninfo: str = field(repr=False)


@dataclass(frozen=True)
class SqliteUrl:
    """An absolute path, ``:memory:``, or with options SQLite's own ``file:/path?vfs=...``."""

    path: str


def parse_url(url: str) -> PostgresUrl | SqliteUrl:
    """Read a database URL or a libpq ``keyword=value`` string, or raise ``InvalidInput``."""
    if not isinstance(url, str):
        raise InvalidInput(f"the database URL must be a str, not {type(url).__name__}; {_FORMS}")
    url = url.strip()
    if not url:
        raise InvalidInput(f"the database URL is empty; {_FORMS}")
    if re.search("[\0\ud800-\udfff]", url):
        raise InvalidInput("the database URL holds a NUL or text that is not Unicode; remove it")
    if _KEYWORDS.match(url):
        return _checked(url, _OPTION_IN_KEYWORDS.findall(url), _QUOTE)
    match = _URL.fullmatch(url)
    if not match:
        raise InvalidInput(f"the database URL does not start with a scheme and '://'; {_FORMS}")
    scheme, rest = match[1].lower(), match[2]
    if _CONTROL.search(rest):
        raise InvalidInput("the database URL holds a line break or control character; remove it")
    if _POSTGRES_SCHEME.fullmatch(scheme):
        return _postgres(rest, from_sqlalchemy="+" in scheme)
    if _SQLITE_SCHEME.fullmatch(scheme):
        return _sqlite(rest)
    raise InvalidInput(
        f"{scheme}:// is not supported: pgqueue works synchronously, "
        f"on PostgreSQL through psycopg or on SQLite through sqlite3; {_FORMS}"
    )


def _postgres(rest: str, *, from_sqlalchemy: bool) -> PostgresUrl:
    credentials, place, query = _POSTGRES_PARTS.findall(rest)[0]
    # libpq would take a piece of the password for a host, user or database, and later quote it.
    if "@" in place or re.search(r"\?\w+=", credentials) or ("@" in query and "/" not in place):
        raise InvalidInput(f"it is unclear where the database URL's password ends; {_ESCAPE}")
    if from_sqlalchemy:
        query = query.replace("+", "%20")
    # After an unescaped "/" and "?", what looks like an option may be the rest of a password.
    names = [] if "@" in query else _OPTION_IN_URL.findall(query)
    url = f"postgresql://{credentials}{_one_database(place)}{_one_host_option(query)}"
    # SQLAlchemy and older versions of libpq take a space as it is; newer ones refuse it.
    return _checked(url.replace(" ", "%20"), names, _ESCAPE)


def _one_database(place: str) -> str:
    """libpq takes all that follows the first "/" for the database's name, even a socket's path."""
    if match := _CLOUD_SQL.fullmatch(place):
        return f"{quote(unquote(f'/{match[1]}'), safe='')}/{match[2]}"
    if place.count("/") > 1:
        raise InvalidInput(
            "the database URL has a / too many; give a socket's directory as in "
            "postgresql://user:password@/dbname?host=/run/postgresql, and write any other / as %2F"
        )
    return place


def _one_host_option(query: str) -> str:
    """Turn SQLAlchemy's ``host=a:1&host=b:2`` into libpq's ``host=a,b&port=1,2``."""
    hosts, ports, others = [], [], []
    for option in query[1:].split("&"):
        if option.startswith("host="):
            value = option.removeprefix("host=")
            match = _HOST_AND_PORT.fullmatch(unquote(value))
            hosts.append(match[1] if match else value)
            ports.append(match[2] if match else "")
        elif option:
            others.append(option)
    if len(hosts) < 2 and not any(ports):
        return query
    if any(ports):
        if any(option.startswith("port=") for option in others):
            raise InvalidInput("the database URL has both host=name:port and port=; keep one")
        others.append(f"port={','.join(ports)}")
    return "?" + "&".join([f"host={','.join(hosts)}", *others])


def _refuse_unknown_option(names: list[str]) -> None:
    from psycopg.pq import Conninfo

    known = [option.keyword.decode() for option in Conninfo.parse(b"")]
    for name in names:
        if "password" in name and name in known:
            return  # What follows may be the rest of that password.
        if name not in known and re.fullmatch(r"[\w-]{1,40}", name, re.ASCII):
            close = get_close_matches(name.lower(), known, 1, cutoff=0.7)
            advice = f"did you mean {close[0]!r}?" if close else "remove it"
            raise InvalidInput(f"PostgreSQL has no connection option {name!r}; {advice}")


def _checked(conninfo: str, option_names: list[str], fix: str) -> PostgresUrl:
    from psycopg import Error
    from psycopg.conninfo import conninfo_to_dict

    options = None
    with suppress(Error, UnicodeError):  # These quote the input, so ours must not chain to them.
        options = {key: str(value) for key, value in conninfo_to_dict(conninfo).items()}
    if options is None:
        _refuse_unknown_option(option_names)
        raise InvalidInput(
            f"the PostgreSQL connection string is malformed or has an unknown option; "
            f"check the options' names, and {fix}"
        )
    ports = options.get("port", "").split(",")
    if not all(re.fullmatch(r"\d{0,5}", p, re.ASCII) and 0 < int(p or 1) < 65536 for p in ports):
        raise InvalidInput(f"the PostgreSQL port is not from 1 to 65535; correct it, or {fix}")
    for key, value in options.items():
        if "password" not in key and re.search(r"password\s*=|://[^/]*@", value):
            raise InvalidInput(f"the PostgreSQL option {key} has swallowed a password; {fix}")
    return PostgresUrl(conninfo)


def _sqlite(rest: str) -> SqliteUrl:
    if rest and not rest.startswith("/"):
        raise InvalidInput(
            "a SQLite URL has no host; write sqlite:///relative.db with three slashes, "
            "or sqlite:////absolute.db with four"
        )
    location, _, query = rest[1:].partition("?")
    options = dict(parse_qsl(query, keep_blank_values=True))
    if options.pop("uri", "").lower() in ("true", "1"):  # SQLAlchemy's mark of SQLite's own form
        location = re.sub("^file:(//(localhost)?(?=/))?", "", location)
    for name in options:
        if name not in _SQLITE_OPTIONS:
            raise InvalidInput(
                f"SQLite has no URI option {name!r:.40}; "
                f"choose from {', '.join(_SQLITE_OPTIONS)}, or write a ? in the path as %3F"
            )
    path = unquote(location, errors="surrogateescape")
    if "\0" in path or "%00" in query:
        raise InvalidInput("the SQLite URL holds a NUL; remove the %00")
    path = ":memory:" if path in ("", ":memory:") else os.path.abspath(path)
    if not options:
        return SqliteUrl(path)
    escaped = quote(path, safe="/:", errors="surrogateescape")
    return SqliteUrl(f"file:{escaped}?{urlencode(options, quote_via=quote)}")
