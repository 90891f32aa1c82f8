"""The WSGI app: who may do what, which view answers, and what an error looks like."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from importlib.resources import files
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import jinja2
from werkzeug import Request, Response
from werkzeug.exceptions import Forbidden, HTTPException
from werkzeug.exceptions import NotFound as NoSuchPage
from werkzeug.routing import Map, Rule

import pgqueue
from pgqueue.web import actions, display, masking, pages
from pgqueue.web.visit import Visit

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

ROUTES: list[tuple[str, str, Callable[..., Response]]] = [
    ("GET", "/", pages.overview),
    ("GET", "/jobs", pages.jobs),
    ("GET", "/jobs/<id>", pages.job),
    ("GET", "/find", pages.find),
    ("GET", "/dead", pages.dead),
    ("GET", "/workers", pages.workers),
    ("GET", "/schedules", pages.schedules),
    ("GET", "/limits", pages.limits),
    ("GET", "/workflows", pages.workflows),
    ("GET", "/workflows/<id>", pages.workflow),
    ("GET", "/confirm", actions.confirm),
    ("POST", "/do/jobs", actions.change_jobs),
    ("POST", "/do/queue", actions.change_queue),
    ("POST", "/do/limit", actions.change_limit),
    ("POST", "/do/schedule", actions.change_schedule),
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

    :param authorize: is given every Werkzeug request. Unless it returns ``True``, the answer is
        a 403: a redirect to a login page, though truthy, lets nobody in.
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
        self._views = {view.__name__: view for _, _, view in ROUTES} | {"asset": self._asset}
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
        self._templates.filters.update(display.FILTERS, scrub=masking.scrub)
        self._templates.globals.update(
            version=hashlib.sha256(b"".join(self._assets.values())).hexdigest()[:12],
            states=list(pgqueue.JobState),
            allowed=actions.ALLOWED,
            mask=masking.MASK,
        )

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ)
        request.max_content_length = MAX_FORM
        visit = Visit(self._client, request, self._routes, self._templates, self._read_only)
        try:
            response = self._answer(visit)
        except HTTPException as error:
            response = visit.failure(error.code or 400, error.name, error.description or "")
            response.headers.update(error.get_headers())  # such as Allow or WWW-Authenticate
        except pgqueue.Error as error:
            _, status, title = next(row for row in FAILURES if isinstance(error, row[0]))
            response = visit.failure(status, title, str(error))
            if status == 503:
                logger.warning("The dashboard cannot use the database: %s", error)
                response.headers["Retry-After"] = "5"
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response(environ, start_response)

    def _answer(self, visit: Visit) -> Response:
        request = visit.request
        if (verdict := self._authorize(request)) is not True:
            if verdict:
                given = type(verdict).__name__
                logger.warning("authorize returned a %s: only True lets a request in", given)
            return visit.refusal(self._refusal)
        try:
            endpoint, values = visit.urls.match(request.path, request.method)
        except NoSuchPage:
            raise NoSuchPage("The dashboard has no page at this address.") from None
        if self._read_only and (request.method == "POST" or endpoint == "confirm"):
            raise Forbidden("This dashboard is read-only.")
        if request.method == "POST" and not _is_same_origin(request):
            raise Forbidden("Changes are accepted only from the dashboard's own pages.")
        return self._views[endpoint](visit, **values)

    def _asset(self, visit: Visit, name: str) -> Response:
        if name not in ASSETS:
            raise NoSuchPage("The dashboard has no such file.")
        headers = {"Cache-Control": "private, max-age=31536000"}  # its address holds a version
        return Response(self._assets[name], mimetype=ASSETS[name], headers=headers)


def _is_same_origin(request: Request) -> bool:
    # The browser's own verdict holds behind any proxy, but it is sent only to HTTPS and loopback.
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    return request.origin == f"{request.scheme}://{request.host}"
