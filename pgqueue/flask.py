"""pgqueue as a Flask extension."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property, partial
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urlencode

import click
from flask import Blueprint, Flask, Request, Response, current_app, has_app_context, request

from pgqueue import CallNext, Client, InvalidInput, Job, Mux, Result, Worker, for_chunks
from pgqueue.cli import App, main
from pgqueue.drivers import Driver, SqliteDriver
from pgqueue.drivers.transactions import holds_writes
from pgqueue.model import commands
from pgqueue.mux.options import defaults_from_settings
from pgqueue.runtime.durable.journal import in_transaction

__all__ = ["PgQueue"]

T = TypeVar("T")

#: Keys of the config, after ``PGQUEUE_``, that are options of the ``Client``.
_CLIENT_OPTIONS = ("SCHEMA", "NOTIFY", "TIMEOUT", "LISTEN_URL", "KEYS")
#: Bytes of a form that are worth reading: the dashboard refuses a larger one by its length.
_MAX_FORM = 2**20


class PgQueue:
    """Gives each app a client, the ``flask pgqueue`` command, and an app context around each job.

    The database is ``PGQUEUE_DATABASE_URL`` in the app's config, or else Flask-SQLAlchemy's.
    """

    def __init__(self, app: Flask | None = None, *, mux: Mux | None = None) -> None:
        self.mux = Mux() if mux is None else mux
        self.mux.client = lambda: self.client
        self.mux.hosted = self._hosted_mux
        # While there is only one app, using it needs no context.
        self._only: _AppQueue | None = None
        self._apps = 0
        if app is not None:
            self.init_app(app)

    def init_app(self, app: Flask) -> None:
        """Set the app up. Its config is read at first use, and nothing connects until then."""
        if "pgqueue" in app.extensions:
            raise InvalidInput("this app already has a PgQueue: give that one every handler")
        app.extensions["pgqueue"] = queue = _AppQueue(app, self.mux)
        self._apps += 1
        self._only = queue if self._apps == 1 else None
        app.cli.add_command(_command(queue))
        commands.program, commands.migrate = "flask pgqueue", "flask pgqueue migrate"

    @property
    def client(self) -> Client:
        """The current app's client. It joins a transaction only when given ``conn=db.session``."""
        return self._current().client

    def worker(self, **options: Any) -> Worker:
        """A ``Worker`` for the current app, which runs each job in a fresh app context."""
        queue = self._current()
        return Worker(queue.client, queue.mux, **options)

    def dashboard(
        self, *, authorize: Callable[[Request], object], read_only: bool = False
    ) -> Blueprint:
        """The dashboard, for ``app.register_blueprint(..., url_prefix="/jobs")``.

        ``authorize`` runs inside Flask's request, so it sees ``session`` and ``current_user``.
        """
        from pgqueue.web import create_app
        from pgqueue.web.mounting import mounted

        if not callable(authorize):
            raise InvalidInput(
                "authorize must be a function of the request that returns True or an Access"
            )
        blueprint = Blueprint("pgqueue", __name__)

        @blueprint.route("/", methods=["GET", "POST"])
        @blueprint.route("/<path:page>", methods=["GET", "POST"])
        def dashboard(page: str = "", **prefix: object) -> Any:
            apps = self._current().dashboards
            if blueprint not in apps:
                apps[blueprint] = create_app(
                    self.client, authorize=lambda _: authorize(request), read_only=read_only
                )
            environ = mounted(request.environ, request.root_path + request.path, page, _body())
            return Response.from_app(apps[blueprint], environ, buffered=True)

        return blueprint

    def _hosted_mux(self) -> Mux:
        if not has_app_context() and self._only is None:
            raise InvalidInput(
                "this Mux's jobs need the context of a Flask app:"
                " run `flask --app YOUR_APP pgqueue work` instead"
            )
        (queue := self._current()).read_defaults()
        return queue.mux

    def _current(self) -> "_AppQueue":
        queue = current_app.extensions.get("pgqueue") if has_app_context() else self._only
        if queue is None:
            raise InvalidInput(
                "PgQueue has no app to work for: call init_app(app),"
                " and use it inside `with app.app_context():`"
            )
        return queue


class _AppQueue:
    """What the extension keeps for one app."""

    def __init__(self, app: Flask, handlers: Mux) -> None:
        self._app = app
        self.mux = Mux()
        self.mux.use(for_chunks(self._wrap_job))
        self.mux.call_hook = self._in_app_context
        self.mux.before_fork = self._close_sqlite_files
        self._pid = os.getpid()
        self.mux.include(handlers)
        # A dotted path may lead to a module that is still being imported. First use reports errors.
        with suppress(InvalidInput):
            self.read_defaults()
        self.dashboards: dict[Blueprint, Any] = {}

    @cached_property
    def client(self) -> Client:
        self.read_defaults()  # again, since the config may have been filled in after init_app
        config = self._app.config.get_namespace("PGQUEUE_", lowercase=False)
        options = {name.lower(): config[name] for name in _CLIENT_OPTIONS if name in config}
        url = self._app.config.get("PGQUEUE_DATABASE_URL")
        if url:
            return Client(_placed(self._app, url), **options)
        engine = _engine(self._app)
        if engine.name == "sqlite":
            return Client(_sqlite_driver(engine, options), keys=options.get("keys"))
        return Client(_postgres_source(self._app, engine), **options)

    def read_defaults(self) -> None:
        try:
            self.mux.defaults = defaults_from_settings(self._app.config.get("PGQUEUE_DEFAULTS", {}))
        except InvalidInput as error:
            raise InvalidInput(f"PGQUEUE_DEFAULTS: {error}") from error

    def _wrap_job(self, job: Job[Any], call_next: CallNext) -> Result:
        in_transaction.set(self._session_holds_writes)
        return self._in_app_context(partial(call_next, job))

    def _in_app_context(self, call: Callable[[], T]) -> T:
        with self._app.app_context():
            self._leave_inherited_connections()
            return call()

    def _session_holds_writes(self) -> bool:
        db = self._app.extensions.get("sqlalchemy")
        return db is not None and holds_writes(db.session)

    def _close_sqlite_files(self) -> None:
        """In a fork, SQLite cannot lock a file that the parent had open."""
        if db := self._app.extensions.get("sqlalchemy"):
            with _context_of(self._app):
                for engine in db.engines.values():
                    if engine.name == "sqlite" and not _is_in_memory(engine):
                        engine.dispose()

    def _leave_inherited_connections(self) -> None:
        """In a fork, those in SQLAlchemy's pools are the parent's."""
        if self._pid != os.getpid() and (db := self._app.extensions.get("sqlalchemy")):
            for engine in db.engines.values():
                engine.dispose(close=False)
            self._pid = os.getpid()  # last, so that no other thread goes ahead meanwhile


def _placed(app: Flask, url: Any) -> Any:
    """Flask-SQLAlchemy looks for a relative path in the instance folder, so we do too."""
    scheme, _, path = str(url).strip().partition(":///")
    is_file = scheme.lower().startswith("sqlite") and path not in ("", ":memory:")
    path = path.removeprefix("file:")
    if "sqlalchemy" in app.extensions and is_file and not os.path.isabs(unquote(path)):
        return f"sqlite:///{quote(app.instance_path)}/{path}"
    return url


def _context_of(app: Flask) -> AbstractContextManager[object]:
    """A second context would run the app's teardown functions in the middle of a request."""
    return nullcontext() if has_app_context() and current_app == app else app.app_context()


def _engine(app: Flask) -> Any:
    db = app.extensions.get("sqlalchemy")
    with _context_of(app):
        engine = db.engines.get(None) if db else None
    if engine is None:
        raise InvalidInput(
            "pgqueue has no database: set PGQUEUE_DATABASE_URL in the app's config,"
            " or set up Flask-SQLAlchemy with SQLALCHEMY_DATABASE_URI"
        )
    return engine


def _is_in_memory(engine: Any) -> bool:
    [path], _ = engine.dialect.create_connect_args(engine.url)
    return ":memory:" in path or engine.url.query.get("mode") == "memory"


def _sqlite_driver(engine: Any, options: dict[str, Any]) -> Driver:
    [path], _ = engine.dialect.create_connect_args(engine.url)
    if _is_in_memory(engine):
        raise InvalidInput(
            "pgqueue's own connections cannot reach an in-memory SQLite database:"
            " put a file in SQLALCHEMY_DATABASE_URI, in tests a temporary one"
        )
    return SqliteDriver(
        path, **{key: options[key] for key in options.keys() & {"schema", "timeout"}}
    )


def _postgres_source(app: Flask, engine: Any) -> Any:
    if engine.name != "postgresql":
        raise InvalidInput(
            f"pgqueue needs PostgreSQL or SQLite, not {engine.name}: set PGQUEUE_DATABASE_URL"
        )
    if engine.driver in ("psycopg", "psycopg2"):
        return partial(_connect, engine)
    options = app.config.get("SQLALCHEMY_ENGINE_OPTIONS", {})
    # Such as sslmode, without which our connections would be less safe than the app's.
    for_libpq = {
        key: str(value)
        for key, value in options.get("connect_args", {}).items()
        if isinstance(value, str | int | os.PathLike)
        and key not in ("prepare_threshold", "autocommit")
    }
    ours = engine.url.update_query_dict(for_libpq).set(drivername="postgresql+psycopg")
    return str(ours.render_as_string(hide_password=False))


def _connect(engine: Any) -> object:
    """A new connection, made with the engine's creator and events, but outside its pool.

    Handlers may exhaust that pool.
    """
    pooled = engine.pool.recreate().connect()
    raw = pooled.driver_connection
    pooled.detach()
    return raw


def _body() -> bytes | None:
    if not 0 < (request.content_length or 0) < _MAX_FORM:
        return None
    # A before_request hook may have read the form, which uses up the stream.
    return request.get_data() or urlencode(list(request.form.items(multi=True))).encode()


def _command(queue: _AppQueue) -> click.Command:
    """Passes its arguments on untouched, so that the command line is written once."""

    @click.command(
        "pgqueue",
        add_help_option=False,
        context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False},
    )
    @click.argument("args", nargs=-1, type=click.UNPROCESSED)
    def command(args: tuple[str, ...]) -> None:
        """Run workers, and see and operate the queue."""
        # The supervisor repeats the process's command line, which under a test runner is another.
        typed = sys.orig_argv[-len(args) - 1 :] == ["pgqueue", *args]
        app = App(client=lambda: queue.client, mux=lambda: queue.mux, supervised=typed)
        main.main(args, commands.program, obj=app)

    return command
