"""The WSGI app: who may do what, which view answers, and what an error looks like."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.resources import files
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import attrs
import jinja2
from werkzeug import Request, Response
from werkzeug.exceptions import Forbidden, HTTPException
from werkzeug.exceptions import NotFound as NoSuchPage
from werkzeug.routing import Map, Rule

import pgqueue
from pgqueue.web import (
    actions,
    audit,
    display,
    editing,
    finding,
    forms,
    functions,
    kinds,
    pages,
    questions,
    scheduling,
    search,
)
from pgqueue.web.access import PERMISSIONS, access_of
from pgqueue.web.masking import MASK
from pgqueue.web.visit import Notice, Visit

logger = logging.getLogger("pgqueue")

#: Room for the ids of a bulk action, and no more than Flask lets a form have by default.
MAX_FORM = 500_000
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
ASSETS = {"style.css": "text/css", "app.js": "text/javascript", "icon.svg": "image/svg+xml"}

#: A view of a GET returns a page, and one of a POST a notice, unless it is a preview.
ROUTES: list[tuple[str, str, Callable[..., Response | Notice]]] = [
    ("GET", "/", pages.overview),
    ("GET", "/jobs", pages.jobs),
    ("GET", "/jobs/<id>", pages.job),
    ("GET", "/jobs/<id>/edit", editing.edit_job),
    ("GET", "/find", finding.find),
    ("GET", "/kinds", kinds.kinds),
    ("GET", "/kind", kinds.kind),
    ("GET", "/groups", pages.groups),
    ("GET", "/dead", pages.dead),
    ("GET", "/workers", pages.workers),
    ("GET", "/schedules", pages.schedules),
    ("GET", "/schedules/edit", scheduling.edit_schedule),
    ("GET", "/limits", pages.limits),
    ("GET", "/log", pages.log),
    ("GET", "/workflows", pages.workflows),
    ("GET", "/workflows/<id>", pages.workflow),
    ("GET", "/confirm", questions.confirm),
    ("GET", "/confirm/workflow", questions.confirm_workflow),
    ("GET", "/confirm/worker", questions.confirm_worker),
    ("GET", "/confirm/schedule", questions.confirm_schedule),
    ("GET", "/confirm/step", functions.confirm_step),
    ("POST", "/do/step", functions.change_step),
    ("POST", "/do/signal", functions.change_signal),
    ("POST", "/preview/schedule", scheduling.preview_schedule),
    ("POST", "/do/job", editing.change_job),
    ("POST", "/do/jobs", actions.change_jobs),
    ("POST", "/do/hold", actions.change_hold),
    ("POST", "/do/worker", actions.change_worker),
    ("POST", "/do/limit", actions.change_limit),
    ("POST", "/do/schedule", actions.change_schedule),
    ("POST", "/do/stored-schedule", scheduling.change_stored_schedule),
    ("POST", "/do/workflow", actions.change_workflow),
]

#: The first that matches gives the status and the heading.
FAILURES: list[tuple[type[pgqueue.Error], int, str]] = [
    (pgqueue.SchemaError, 503, "The database is not ready"),
    (pgqueue.DatabaseError, 503, "The database is unavailable"),
    (pgqueue.NotFound, 404, "Not found"),
    (pgqueue.WrongState, 409, "That cannot be done now"),
    (pgqueue.Error, 400, "That request was refused"),
]


def create_app(
    client: pgqueue.Client, *, authorize: Callable[[Request], object], read_only: bool = False
) -> WSGIApplication:
    """The dashboard as a WSGI app, whose links are under the ``SCRIPT_NAME`` of each request.

    :param authorize: is given every Werkzeug request. Unless it returns ``True`` or an
        :class:`Access`, the answer is a 403: a redirect to a login page lets nobody in.
    :param read_only: hide every action, and refuse it.
    """
    if not callable(authorize):
        raise pgqueue.InvalidInput(
            "authorize must be a function that takes a request and returns True to let it in"
        )
    return Dashboard(client, authorize, read_only, "You are not allowed to see this dashboard.")


class Dashboard:
    def __init__(
        self,
        client: pgqueue.Client,
        authorize: Callable[[Request], object],
        read_only: bool,
        refusal: str,
    ) -> None:
        # An action commits by itself, whatever transaction a framework has open.
        self._client = client.joining(None)
        self._authorize, self._read_only, self._refusal = authorize, read_only, refusal
        self._views: dict[str, Callable[..., Any]] = {view.__name__: view for *_, view in ROUTES}
        self._views["asset"] = self._asset
        rules = [Rule(path, endpoint=view.__name__, methods=[verb]) for verb, path, view in ROUTES]
        rules.append(Rule("/assets/<name>", endpoint="asset", methods=["GET"]))
        self._routes = Map(rules, strict_slashes=False, merge_slashes=False)
        self._assets = {
            name: (files(__package__) / "static" / name).read_bytes() for name in ASSETS
        }
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.filters.update(display.FILTERS)
        self._templates.globals.update(
            version=hashlib.sha256(b"".join(self._assets.values())).hexdigest()[:12],
            states=list(pgqueue.JobState),
            allowed=search.ALLOWED,
            editable=search.EDITABLE,
            mask=MASK,
            permissions=PERMISSIONS,
        )

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ)
        request.max_content_length = MAX_FORM
        visit = Visit(self._client, request, self._routes, self._templates)
        try:
            response = self._answer(visit)
        except HTTPException as error:
            response = visit.failure(error.code or 400, error.name, error.description or "")
            response.headers.update(error.get_headers())  # such as Allow or WWW-Authenticate
        except pgqueue.Error as error:
            _, status, title = next(row for row in FAILURES if isinstance(error, row[0]))
            response = self._failure(visit, status, title, str(error))
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response(environ, start_response)

    def _answer(self, visit: Visit) -> Response:
        if (access := access_of(self._authorize(visit.request), visit.request)) is None:
            return visit.refusal(self._refusal)
        visit.access = attrs.evolve(access, actions=()) if self._read_only else access
        return self._dispatch(visit)

    def _dispatch(self, visit: Visit) -> Response:
        request = visit.request
        try:
            endpoint, values = visit.urls.match(request.path, request.method)
        except NoSuchPage:
            raise NoSuchPage("The dashboard has no page at this address.") from None
        view = self._views[endpoint]
        if request.method == "POST":
            if not _is_same_origin(request):
                raise Forbidden("Changes are accepted only from the dashboard's own pages.")
            _permit(visit, request.form)
            if not endpoint.startswith("preview"):
                return visit.done(audit.recorded(visit, view))
        if endpoint.startswith("confirm"):
            _permit(visit, request.args)
        page: Response = view(visit, **values)
        return page

    def _failure(self, visit: Visit, status: int, title: str, message: str) -> Response:
        if status == 503:
            logger.warning("The dashboard cannot use the database: %s", message)
            response = visit.failure(status, title, message)
            response.headers["Retry-After"] = "5"
            return response
        # A refused form is shown again on its own page, unless that is gone too.
        with suppress(pgqueue.Error, HTTPException):
            if back := visit.back:
                response = self._dispatch(visit.sent_back(back, message))
                if response.status_code == 200:
                    response.status_code = status
                    return response
        return visit.failure(status, title, message)

    def _asset(self, visit: Visit, name: str) -> Response:
        if name not in ASSETS:
            raise NoSuchPage("The dashboard has no such file.")
        headers = {"Cache-Control": "private, max-age=31536000"}  # its address holds a version
        return Response(self._assets[name], mimetype=ASSETS[name], headers=headers)


def _permit(visit: Visit, fields: forms.Fields) -> None:
    if not visit.access.actions:
        raise Forbidden("This dashboard is read-only.")
    visit.require(PERMISSIONS[forms.choice(fields, "action", PERMISSIONS)])


def _is_same_origin(request: Request) -> bool:
    # The browser's own verdict holds behind any proxy, but it is sent only to HTTPS and loopback.
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    return request.origin == f"{request.scheme}://{request.host}"
