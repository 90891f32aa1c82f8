from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL

from pgqueue.drivers.urls import PostgresUrl, SqliteUrl, parse_url
from pgqueue.model.errors import InvalidInput

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)
SECRET = "hunter2"
SHOP = {"user": "ada", "password": SECRET, "host": "db", "port": "5433", "dbname": "shop"}
CLOUD_SQL = {"user": "u", "password": "p", "host": "/cloudsql/p:r:i", "dbname": "shop"}
punctuation = st.text("@/:?#%&=+[], '\\é", max_size=4)


def options(url):
    return conninfo_to_dict(parse_url(url).conninfo)


def assert_discreet(error):
    assert SECRET not in repr(error)
    assert error.__cause__ is None
    assert error.__context__ is None


@pytest.mark.parametrize(
    "scheme", ["postgres", "PostgreSQL", "postgis", "postgresql+psycopg", " postgresql+psycopg2"]
)
def test_postgres_urls(scheme):
    url = f"{scheme}://ada:{SECRET}@db:5433/shop\r\n"
    assert options(url) == SHOP
    assert SECRET not in repr(parse_url(url))


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (f"user=ada password='{SECRET}'\nhost = db port=5433 dbname=shop", SHOP),
        ("postgresql://", {}),
        ("postgres://u:p@//cloudsql/p:r:i/shop", CLOUD_SQL),
        ("postgres://u:p@/cloudsql/p:r:i/shop", CLOUD_SQL),
        ("postgres://u:p@/shop?host=/cloudsql/p:r:i", CLOUD_SQL),
        ("postgresql+psycopg://?host=a:1&host=b%3A2&host=c", {"host": "a,b,c", "port": "1,2,"}),
        ("postgresql://?host=a&port=5&host=::1", {"host": "a,::1", "port": "5"}),
        ("postgresql://?user=u&host=a:1", {"user": "u", "host": "a", "port": "1"}),
        ("postgresql:///a%2Fb", {"dbname": "a/b"}),
        ("postgresql:///shop?host=/run/pg", {"dbname": "shop", "host": "/run/pg"}),
        ("postgresql://[::1]:1,b:2", {"host": "::1,b", "port": "1,2"}),
        ("postgresql:///?user=ada@example.com", {"user": "ada@example.com"}),
        ("postgresql:///?password=a+b", {"password": "a+b"}),
        ("postgresql+psycopg:///?options=-c+jit%3Doff", {"options": "-c jit=off"}),
    ],
)
def test_other_postgres_forms(url, expected):
    assert options(url) == expected


def test_sqlite_urls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert parse_url("sqlite:///my%20jobs.db") == SqliteUrl(str(Path.cwd() / "my jobs.db"))
    assert parse_url(" SQLite+pysqlite:////var/Jobs.db\n") == SqliteUrl("/var/Jobs.db")
    for url in ("sqlite://", "sqlite:///", "sqlite:///:memory:"):
        assert parse_url(url) == SqliteUrl(":memory:")
    with_options = SqliteUrl(f"file:{Path.cwd()}/a%3F.db?vfs=unix-dotfile")
    for path in ("a%3F.db?", "file:a%3F.db?uri=true&", f"file://{Path.cwd()}/a%3F.db?uri=true&"):
        assert parse_url(f"sqlite:///{path}vfs=unix-dotfile") == with_options
    assert parse_url("sqlite:///file:/var/a.db?uri=true") == SqliteUrl("/var/a.db")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (None, "must be a str"),
        (" ", "empty"),
        ("jobs.db", "scheme"),
        (f"ada:{SECRET}@db/shop", "scheme"),
        (f"mysql://ada:{SECRET}@db/shop", "mysql:// is not supported"),
        (f"postgresql+asyncpg://ada:{SECRET}@db/shop", "not supported"),
        ("sqlite+aiosqlite:///jobs.db", "not supported"),
        ("sqlite://jobs.db", "three slashes"),
        ("sqlite:///jobs.db?timeout=5", "no URI option 'timeout'"),
        ("sqlite:///a%00", "NUL"),
        (f"postgresql://ada:{SECRET}\0@db", "NUL"),
        (f"postgresql://ada:{SECRET}@db\n/shop", "line break"),
        (f"postgresql://ada:a@{SECRET}@db/shop", "%40"),
        (f"postgresql://ada:1/{SECRET}@db/shop", "%2F"),
        (f"postgresql://db:5432?password={SECRET}@x", "%40"),
        (f"postgresql://ada:{SECRET}%@db/shop", "%25"),
        (f"postgresql://ada:{SECRET}%ff@db/shop", "malformed"),
        (f"postgresql://ada:{SECRET}/shop", "port"),
        ("postgresql:///?host=a:1&host=b:2&port=3", "keep one"),
        (f"postgres://ada:{SECRET}@//run/postgresql/shop", "host=/run/postgresql"),
        (f"postgres://ada:{SECRET}@db/shop/", "/ too many"),
        (f"postgres://ada:{SECRET}@db/shop?ssl_mode=require", "'ssl_mode'; did you mean 'sslmode'"),
        (f"postgres://ada:{SECRET}@db/shop?sslmode=require&pgbouncer=true", "'pgbouncer'; remove"),
        (f"application_name='a b=c' database=shop password={SECRET}", "option 'database'"),
        (f"postgres://db/shop?password=a&{SECRET}=b", "malformed"),
        (f"postgres://ada:1/a?{SECRET}=b@db/shop", "malformed"),
        (f"host=db password=a {SECRET}=b", "malformed"),
        (f"host=db password=a {SECRET}", "single quotes"),
        (f"user= password={SECRET}", "swallowed"),
        (f"dbname=postgresql://ada:{SECRET}@db", "swallowed"),
    ],
)
def test_refusals_give_the_cause_and_never_the_password(url, cause):
    with pytest.raises(InvalidInput, match=cause) as caught:
        parse_url(url)
    assert_discreet(caught.value)


@seeded
@given(punctuation, punctuation)
def test_an_unescaped_password_is_refused_or_stays_a_password(before, after):
    try:
        parsed = options(f"postgresql://ada:{before}{SECRET}{after}@db:5433/shop")
    except InvalidInput as error:
        assert_discreet(error)
    else:
        assert SECRET in parsed["password"]
        assert parsed | {"password": SECRET} == SHOP


@seeded
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1) | punctuation)
def test_an_escaped_password_is_kept(text):
    password = f"a{text}z"
    rendered = URL.create("postgresql+psycopg", "ada", password, "db", 5433, "shop")
    for url in (
        rendered.render_as_string(hide_password=False),
        f"postgres://ada:{quote(password, safe='')}@db:5433/shop",
    ):
        assert options(url) == SHOP | {"password": password}


@seeded
@given(
    st.sampled_from(["", "postgres://", "sqlite://", "sqlite:///", "host=", "port="]),
    st.lists(punctuation | st.text(max_size=3), max_size=4).map("".join),
)
def test_any_text_is_usable_or_invalid_input(start, rest):
    try:
        parsed = parse_url(start + rest)
    except InvalidInput as error:
        assert_discreet(error)
        return
    if isinstance(parsed, PostgresUrl):
        assert options(parsed.conninfo) == conninfo_to_dict(parsed.conninfo)
    else:
        assert parsed.path.removeprefix("file:").startswith((":memory:", "/"))
