"""A mistake gets one clear line and a non-zero exit status."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pgqueue import JobState
from pgqueue.cli import main

on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def sample(monkeypatch, environment):
    """Lets `work` import sample.py here. Every use of it fails before a child is started."""
    monkeypatch.chdir(Path(__file__).parent)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "orig_argv", ["python", "-c", "raise SystemExit(9)"])
    monkeypatch.setattr("pgqueue.cli.work.set_up_logging", lambda level, style: None)
    yield
    sys.modules.pop("sample", None)


@on_sqlite
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("stat", "did you mean 'stats'"),
        ("--nope", "No such option"),
        ("jobs --state ded", "did you mean 'dead'"),
        ("jobs --limit 0", "limit must be"),
        ("jobs --queue ''", "non-empty"),
        ("delete --state dead --group '' --yes", "non-empty"),
        ("show 7", "no job 7"),
        ("show seven", "no id"),
        ("show 9999999999999999999", "whole number from"),
        ("retry", "give their ids, or a --state"),
        ("retry 1 --state dead", "not both"),
        ("retry --state completed", "enqueue it again"),
        ("delete --state running", "cancel it first"),
        ("enqueue a {name:1}", "not JSON"),
        ("""enqueue a '{"n": 1, "n": 2}'""", "'n' is given twice"),
        ("""enqueue a '{"n": NaN}'""", "n"),
        ("enqueue a --file nowhere.json", "No such file"),
        ("enqueue a --run-at '2030-01-31 09:00'", "does not say where"),
        ("enqueue a --delay 1m --run-at 2030-01-31T09:00Z", "not both"),
        ("limits set --concurrency 1", "exactly one"),
        ("limits set -q a", "concurrency, a rate or both"),
        ("limits set -q a --concurrency 1 --per 1m", "needs a --rate"),
        ("retention set", "at least one"),
        ("schedules fire nightly", "no schedule 'nightly'"),
        ("workflows show 3", "no workflow 3"),
        ("migrate up --to 0", "migrate down"),
        ("migrate up --to 99", "newer pgqueue"),
        ("stats postgresql://ada:hunter2@db/shop", "ada:***@db"),
        ("stats --database-url mysql://ada:hunter2@db/shop", "postgresql://"),
        ("health", "--health-file"),
        ("work", "name a Mux"),
        ("work sample:mux -q 'mail bulk'", "as in mail,bulk"),
        ("work sample:mux --max-threads 'mail bulk=2'", "as in mail,bulk"),
        ("work sample", "not module:attribute"),
        ("work nowhere:mux", "No module named 'nowhere'"),
        ("work sample:mx", "try sample:mux"),
        ("work sample:GREETING", "gives a str"),
        ("work sample:greet", "missing 1 required"),
        ("work sample:worker --threads 2", "set threads in its code"),
        ("work sample:worker --schema other", "has its own database"),
        ("work sample:mux --threads 0", "threads must be"),
        ("work sample:mux --queues a=0", "weight"),
        ("work sample:mux --max-threads video", "video=2"),
        ("work sample:mux --max-memory 500", "give a unit"),
        ("work sample:mux --wait 5", "needs --drain"),
        ("work sample:mux --health-file nowhere/health", "cannot write"),
    ],
)
def test_mistake(cli, client, sample, line, message):
    error = cli.error(*shlex.split(line))
    assert message in error
    assert "hunter2" not in error
    assert client.count() == 0


@pytest.mark.parametrize("line", ["jobs", "stats", "enqueue a", "retry 1 2", "work sample:mux"])
def test_missing_tables(cli, sample, line):
    assert "pgqueue migrate" in cli.error(*line.split())


@on_sqlite
def test_missing_database(cli):
    assert "PGQUEUE_DATABASE_URL" in cli.error("stats", env={"PGQUEUE_DATABASE_URL": ""})


@on_sqlite
@pytest.mark.parametrize(
    ("args", "package", "extra"),
    [
        (["web"], "werkzeug", "web"),
        (["work", "sample:mux", "--reload"], "watchfiles", "reload"),
        (["work", "sample:mux", "--metrics-port", "1"], "prometheus_client", "prometheus"),
    ],
)
def test_missing_extra(client, environment, monkeypatch, args, package, extra):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    code = f"import sys; sys.modules[{package!r}] = None; from pgqueue.cli import main; main()"
    command = [sys.executable, "-c", code, *args]
    result = subprocess.run(
        command, cwd=Path(__file__).parent, capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert f"[{extra}]" in line


def test_help_loads_no_library_but_click():
    code = (
        "import sys; from pgqueue.cli import main; main(['--help'], standalone_mode=False);"
        " print(*sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "doctor" in output
    assert not {"rich", "attrs", "psycopg", "sqlite3", "pgqueue.model"} & set(output.split())


@on_sqlite
def test_every_command_has_help_and_is_in_the_manual(cli):
    manual = (Path(__file__).parents[2] / "docs" / "cli.rst").read_text()
    ctx = click.Context(main)
    for name in main.list_commands(ctx):
        assert f"``{name}" in manual
        for sub in [None, *getattr(main.get_command(ctx, name), "commands", ())]:
            assert "Usage:" in cli(name, *[sub] * bool(sub), "--help")


NAMES = st.sampled_from(["a", "b", " a ", "%", "_", "a' OR '1'='1", "[red]", ""]) | st.text(
    st.characters(), max_size=5
)
SPELLINGS = st.sampled_from([str.lower, str.upper, str.title, " {} ".format])
STATES = st.builds(lambda spell, state: spell(state), SPELLINGS, st.sampled_from(JobState))
FILTERS = st.fixed_dictionaries(
    {},
    optional={"state": STATES | NAMES}
    | dict.fromkeys(("kind", "queue", "tag", "group", "sequence"), NAMES),
)


def test_any_filters_list_exactly_the_matches_or_get_one_line(cli, client):
    for n, name in enumerate(["a", "b", "%", "_", "a' OR '1'='1", "[red]"] * 2):
        options = {"queue": "ab"[n % 2], "tags": [name], "group": name, "delay": n % 3 * 600}
        client.enqueue(name, {}, sequence=name if n > 9 else None, **options)
    client.cancel(1)
    stored = client.jobs()

    def matches(job, option, typed):
        if option == "state":
            return job.state in typed.lower().replace(",", " ").split()
        return typed.strip() in (job.tags if option == "tag" else [getattr(job, option)])

    @settings(max_examples=80, suppress_health_check=list(HealthCheck))
    @given(FILTERS)
    def check(filters):
        result = cli.run("jobs", "--json", *(f"--{k}={v}" for k, v in filters.items()))
        wanted = [j.id for j in stored if all(matches(j, *item) for item in filters.items())]
        if result.exit_code:
            assert wanted == []
            assert result.stderr.removesuffix("\n").isprintable()
        else:
            assert [job["id"] for job in json.loads(result.stdout)] == wanted

    check()
