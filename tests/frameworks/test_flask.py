"""The Flask extension."""

import contextvars
import html
import re
import subprocess
import sys

import flask
import pytest
import sqlalchemy as sa
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy.orm import Mapped, mapped_column

import pgqueue
from pgqueue import Complete
from pgqueue.flask import PgQueue


@pytest.fixture
def make_app(tmp_path):
    apps = []

    def make(*extensions, **config):
        app = flask.Flask("shop", instance_path=str(tmp_path / "instance"))
        app.config.update(config, SECRET_KEY="for tests")
        for extension in extensions:
            extension.init_app(app)
        apps.append(app)
        return app

    yield make
    for app in apps:
        if "client" in vars(app.extensions["pgqueue"]):
            app.extensions["pgqueue"].client.close()
        with app.app_context():
            for engine in getattr(app.extensions.get("sqlalchemy"), "engines", {}).values():
                engine.dispose()


@pytest.fixture
def shop(database, make_app):
    db, queue = SQLAlchemy(), PgQueue()
    app = make_app(queue, db, SQLALCHEMY_DATABASE_URI=database.url, PGQUEUE_SCHEMA=database.schema)
    queue.client.migrate()
    return app, db, queue


def test_a_job_joins_the_session_only_when_told_to(shop):
    app, db, queue = shop

    @app.post("/")
    def view():
        queue.client.enqueue("committed", conn=db.session)
        db.session.commit()
        db.session.execute(sa.text("SELECT 1"))
        queue.client.enqueue("after_the_commit")
        queue.client.enqueue("rolled_back_at_teardown", conn=db.session)
        return ""

    assert app.test_client().post("/").status_code == 200
    assert [job.kind for job in queue.client.jobs()] == ["after_the_commit", "committed"]


def test_the_config_gives_tasks_their_defaults(database, make_app):
    queue = PgQueue()

    @queue.mux.task(backoff=0)
    async def fail():
        raise KeyError(flask.current_app.name)

    app = make_app(queue, PGQUEUE_DATABASE_URL=database.url, PGQUEUE_SCHEMA=database.schema)
    app.config["PGQUEUE_DEFAULTS"] = {"queue": "mail", "retry_on": ["builtins.OSError"]}
    queue.client.migrate()
    fail.enqueue()
    job = queue.worker().work_one()
    assert (job.queue, job.state, job.errors[0].message) == ("mail", "dead", "KeyError: 'shop'")


def test_a_failure_hook_has_the_app(database, make_app):
    queue, heard = PgQueue(), []
    queue.mux.handler("send")(lambda job: 1 / 0)
    hook = lambda job: heard.append((job.state, flask.current_app.name))  # noqa: E731
    app = make_app(queue, PGQUEUE_DATABASE_URL=database.url, PGQUEUE_SCHEMA=database.schema)
    app.config["PGQUEUE_DEFAULTS"] = {"on_failure": hook, "at_most_once": True}
    queue.client.migrate()
    queue.client.enqueue("send")
    queue.worker().drain()
    assert heard == [("dead", "shop")]


def test_a_bad_default_names_its_setting(make_app):
    make_app(queue := PgQueue(), PGQUEUE_DEFAULTS={"on_failure": "nowhere.report"})
    with pytest.raises(pgqueue.InvalidInput, match="PGQUEUE_DEFAULTS: cannot import 'nowhere"):
        queue.worker()


def test_what_concerns_a_tenant_joins_the_session(shop):
    app, db, queue = shop
    job = queue.client.enqueue("mail", {"to": "Ada"}, tags="tenant")
    for end in (db.session.rollback, db.session.commit):
        assert queue.client.schedules() + queue.client.holds() == []
        with app.app_context():
            queue.client.set_schedule("digest", pgqueue.Request("mail"), every=60, conn=db.session)
            queue.client.pause(group="acme", conn=db.session)
            queue.client.update(job.id, args={"to": "Bo"}, conn=db.session)
            assert queue.client.purge(args={"to": "Bo"}, conn=db.session) == 1
            end()
    assert (len(queue.client.schedules() + queue.client.holds()), queue.client.count()) == (2, 0)


def test_a_task_joins_the_session_when_told_to_and_hooks_have_the_app(shop):
    app, db, queue = shop
    seen = []
    queue.mux.on_startup(lambda: seen.append(flask.current_app.name))
    queue.mux.on_shutdown(lambda: seen.append(flask.current_app.name))

    @queue.mux.task
    def greet(name: str) -> str:
        return f"{flask.current_app.name} greets {name}"

    with app.app_context():
        job = greet.using(conn=db.session).enqueue("Ada")
        db.session.commit()
        greet.using(conn=db.session).enqueue("nobody")
    assert queue.worker().drain().completed == 1
    assert (greet.result(job.id), seen) == ("shop greets Ada", ["shop", "shop"])


IN_FORKS = """
import sys, flask, flask_sqlalchemy, pgqueue.flask

app = flask.Flask("shop")
app.config.update(SQLALCHEMY_DATABASE_URI=sys.argv[1], PGQUEUE_SCHEMA=sys.argv[2])
db, queue = flask_sqlalchemy.SQLAlchemy(app), pgqueue.flask.PgQueue(app)

@queue.mux.task(name="backend")
def backend() -> int:
    return db.session.scalar(db.text("SELECT pg_backend_pid()"))

queue.client.migrate()
with app.app_context():
    ours, job = backend(), backend.enqueue()
queue.worker().drain(processes=2)
with app.app_context():
    assert backend() == ours != backend.result(job.id, timeout=0)
"""


def test_a_drain_in_forks_leaves_the_apps_connections_alone(postgres):
    subprocess.run([sys.executable, "-c", IN_FORKS, postgres.url, postgres.schema], check=True)


def test_each_job_starts_in_a_fresh_app_context(shop):
    app, db, queue = shop
    variable, torn_down = contextvars.ContextVar("variable", default=None), []
    app.teardown_appcontext(torn_down.append)

    class Missing(db.Model):
        id: Mapped[int] = mapped_column(primary_key=True)

    @queue.mux.handler("spoil")
    def spoil(job):
        flask.g.user = "ada"
        variable.set("ada")
        db.session.add(Missing())
        db.session.flush()

    @queue.mux.handler("look")
    def look(job):
        one = db.session.scalar(sa.text("SELECT 1"))
        return Complete([flask.current_app.name, flask.g.get("user"), variable.get(), one])

    queue.client.enqueue("spoil", priority=1)
    job = queue.client.enqueue("look")
    summary = queue.worker(threads=1).drain()
    assert (summary.completed, summary.retried) == (1, 1)
    assert queue.client.get(job.id).output == ["shop", None, None, 1]
    assert isinstance(torn_down[0], sa.exc.DBAPIError) and torn_down[1:] == [None]


def test_the_command_line_runs_under_flasks_test_runner(shop):
    app, _, queue = shop
    queue.mux.handler("greet")(lambda job: Complete(flask.current_app.name))
    job, runner = queue.client.enqueue("greet"), app.test_cli_runner()
    assert "1 completed" in runner.invoke(args=["pgqueue", "work", "--drain"]).output
    assert queue.client.get(job.id).output == "shop"
    assert "flask pgqueue" in runner.invoke(args=["pgqueue", "--help"]).output
    assert runner.invoke(args=["pgqueue", "show", "999"]).exit_code == 1


def test_messages_name_flasks_commands(shop):
    app, _, queue = shop
    assert "`flask pgqueue work`" in app.test_cli_runner().invoke(args="pgqueue doctor").output
    queue.client.migrate(target=0)
    for call in (queue.client.count, queue.client.check_schema):
        with pytest.raises(pgqueue.SchemaError, match="run `flask pgqueue migrate`"):
            call()


def test_the_options_of_a_sqlite_url_are_not_taken_for_a_file_name(make_app):
    url, queue = "sqlite:///a.db?timeout=3", PgQueue()
    make_app(queue, SQLAlchemy(), SQLALCHEMY_DATABASE_URI=url, PGQUEUE_DATABASE_URL=url)
    with pytest.raises(pgqueue.InvalidInput, match="no URI option 'timeout'"):
        queue.client.migrate()


@pytest.mark.parametrize(
    "config",
    [
        {"SQLALCHEMY_DATABASE_URI": "sqlite:///my shop.db?timeout=3"},
        {"SQLALCHEMY_DATABASE_URI": "sqlite:///file:shop.db?uri=true"},
        {"SQLALCHEMY_DATABASE_URI": "sqlite:///a.db", "PGQUEUE_DATABASE_URL": "sqlite:///a.db"},
    ],
)
def test_a_relative_sqlite_path_is_flask_sqlalchemys_file(make_app, config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    db, queue = SQLAlchemy(), PgQueue()
    with make_app(db, queue, **config).app_context():
        queue.client.migrate()
        queue.client.enqueue("job")
        assert queue.client.count(conn=db.session) == 1


def test_connect_args_reach_our_connections(make_app, postgres):
    url = sa.make_url(postgres.url)
    db, queue = SQLAlchemy(), PgQueue()
    make_app(
        db,
        queue,
        SQLALCHEMY_DATABASE_URI=url,
        SQLALCHEMY_ENGINE_OPTIONS={"connect_args": {"application_name": f"a b+{postgres.schema}"}},
    )
    queue.client.schema_status()
    names = postgres.connect().execute("SELECT application_name FROM pg_stat_activity").fetchall()
    assert (f"a b+{postgres.schema}",) in names


def test_one_extension_serves_several_apps(make_app, tmp_path):
    queue = PgQueue()
    apps = [make_app(queue, PGQUEUE_DATABASE_URL=f"sqlite:///{tmp_path}/{n}.db") for n in "ab"]
    for app in apps:
        with app.app_context():
            queue.client.migrate()
            assert not queue.client.enqueue("job", unique=True).duplicate
    with pytest.raises(pgqueue.InvalidInput, match="app_context"):
        queue.worker()


def test_mistakes_in_the_set_up_are_named(make_app):
    with make_app(queue := PgQueue()).app_context():
        with pytest.raises(pgqueue.InvalidInput, match="PGQUEUE_DATABASE_URL"):
            queue.worker()
        with pytest.raises(pgqueue.InvalidInput, match="already has"):
            PgQueue(flask.current_app)
    make_app(SQLAlchemy(), queue := PgQueue(), SQLALCHEMY_DATABASE_URI="sqlite://")
    with pytest.raises(pgqueue.InvalidInput, match="in-memory"):
        queue.worker()


def test_the_dashboard_sees_the_session(shop):
    app, _, queue = shop
    dashboard = queue.dashboard(authorize=lambda request: flask.session.get("admin", False))
    app.register_blueprint(dashboard, url_prefix="/ops/queue")
    app.before_request(lambda: flask.request.form.get("a hook may read the form"))
    job, browser = queue.client.enqueue("shown_kind"), app.test_client()
    assert browser.get("/ops/queue/").status_code == 403

    with browser.session_transaction() as session:
        session["admin"] = True
    page = browser.get(f"/ops/queue/jobs/{job.id}")
    links = set(re.findall('(?:href|src)="(/[^"]*)"', html.unescape(page.text)))
    assert "shown_kind" in page.text
    assert links and all(link.startswith("/ops/queue/") for link in links)
    assert {browser.get(link).status_code for link in links} == {200}

    for origin, state in [("http://other.example", "available"), ("http://localhost", "cancelled")]:
        form = {"action": "cancel", "id": job.id}
        browser.post("/ops/queue/do/jobs", data=form, headers={"Origin": origin})
        assert queue.client.get(job.id).state == state


def test_the_options_of_the_engines_sqlite_uri_count(make_app, sqlite):
    sqlite.client().migrate()
    queue, url = PgQueue(), f"sqlite:///file:{sqlite.path}?mode=ro&uri=true"
    make_app(queue, SQLAlchemy(), SQLALCHEMY_DATABASE_URI=url)
    assert queue.client.count() == 0
    with pytest.raises(pgqueue.DatabaseError, match="readonly"):
        queue.client.enqueue("note")
