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
from pgqueue.client import actions
from pgqueue.client.actions import Action
from pgqueue.model import commands
from pgqueue.model.masking import MASK
from pgqueue.web import (
    audit,
    display,
    durable,
    forms,
    jobs,
    rules,
    schedules,
    search,
    stats,
    workers,
    workflows,
)
from pgqueue.web.access import NotPermitted, access_of
from pgqueue.web.visit import Flash, Visit

logger = logging.getLogger("pgqueue")

#: Room for the ids of a bulk action, and no more than Flask lets a form have by default.
MAX_FORM = 500_000
NO_PAGE = "The dashboard has no page at this address."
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

PAGES: dict[str, Callable[..., Response]] = {
    "/": stats.overview,
    "/kinds": stats.kinds,
    "/kind": stats.kind,
    "/jobs": jobs.jobs,
    "/jobs/<id>": jobs.job,
    "/jobs/<id>/edit": jobs.edit_job,
    "/dead": jobs.dead,
    "/find": search.find,
    "/groups": rules.groups,
    "/limits": rules.limits,
    "/workers": workers.workers,
    "/schedules": schedules.schedules,
    "/schedules/edit": schedules.edit_schedule,
    "/workflows": workflows.workflows,
    "/workflows/<id>": workflows.workflow,
    "/log": audit.log,
}
#: The view that takes each action, once it is permitted and logged.
FORMS: dict[Action, Callable[[Visit, Any], Flash]] = {
    actions.RETRY: jobs.change_jobs,
    actions.CANCEL: jobs.change_jobs,
    actions.DELETE: jobs.change_jobs,
    actions.EDIT: jobs.change_job,
    actions.SIGNAL: durable.send,
    actions.SEND: durable.send,
    actions.RETRY_FROM_STEP: durable.retry_from_step,
    actions.RETRY_WORKFLOW: workflows.change_workflow,
    actions.CANCEL_WORKFLOW: workflows.change_workflow,
    actions.PAUSE: rules.change_hold,
    actions.RESUME: rules.change_hold,
    actions.SET_LIMIT: rules.change_limit,
    actions.CLEAR_LIMIT: rules.change_limit,
    actions.FIRE_SCHEDULE: schedules.fire_schedule,
    actions.PAUSE_SCHEDULE: schedules.pause_or_resume_schedule,
    actions.RESUME_SCHEDULE: schedules.pause_or_resume_schedule,
    actions.SAVE_SCHEDULE: schedules.save_schedule,
    actions.DELETE_SCHEDULE: schedules.delete_schedule,
    actions.QUIET_WORKER: workers.change_worker,
    actions.STOP_WORKER: workers.change_worker,
}
#: The page that asks before an action. A retry has one too, for when it takes several jobs.
QUESTIONS: dict[Action, Callable[[Visit, Any], Response]] = {
    actions.RETRY: jobs.confirm_jobs,
    actions.CANCEL: jobs.confirm_jobs,
    actions.DELETE: jobs.confirm_jobs,
    actions.SIGNAL: durable.confirm_sending,
    actions.SEND: durable.confirm_sending,
    actions.RETRY_FROM_STEP: durable.confirm_step,
    actions.RETRY_WORKFLOW: workflows.confirm_workflow,
    actions.CANCEL_WORKFLOW: workflows.confirm_workflow,
    actions.DELETE_SCHEDULE: schedules.confirm_schedule,
    actions.QUIET_WORKER: workers.confirm_worker,
    actions.STOP_WORKER: workers.confirm_worker,
}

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
        ``Access``, the answer is a 403: a redirect to a login page lets nobody in.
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
        views = [*PAGES.values(), schedules.preview_schedule, do, confirm, self.asset]
        self._views: dict[str, Any] = {view.__name__: view for view in views}
        self._routes = Map(
            [
                *(
                    Rule(path, endpoint=view.__name__, methods=["GET"])
                    for path, view in PAGES.items()
                ),
                Rule("/confirm", endpoint="confirm", methods=["GET"], defaults={"subject": "jobs"}),
                Rule("/confirm/<subject>", endpoint="confirm", methods=["GET", "POST"]),
                Rule("/do/<subject>", endpoint="do", methods=["POST"]),
                Rule("/preview/schedule", endpoint="preview_schedule", methods=["POST"]),
                Rule("/assets/<name>", endpoint="asset", methods=["GET"]),
            ],
            strict_slashes=False,
            merge_slashes=False,
            redirect_defaults=False,
        )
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
        self._templates.filters.update(display.FILTERS, label=forms.label, reworded=forms.reworded)
        self._templates.globals.update(
            version=hashlib.sha256(b"".join(self._assets.values())).hexdigest()[:12],
            states=list(pgqueue.JobState),
            actions=actions,
            mask=MASK,
            commands=commands,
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
        except NotPermitted as error:
            response = visit.failure(403, "Forbidden", str(error))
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
            raise NoSuchPage(NO_PAGE) from None
        if request.method == "POST" and not _is_same_origin(request):
            raise Forbidden("Changes are accepted only from the dashboard's own pages.")
        if request.method == "POST" and self._read_only:
            raise Forbidden("This dashboard is read-only.")  # It does not even write to the log.
        page: Response = self._views[endpoint](visit, **values)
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

    def asset(self, visit: Visit, name: str) -> Response:
        if name not in ASSETS:
            raise NoSuchPage("The dashboard has no such file.")
        headers = {"Cache-Control": "private, max-age=31536000"}  # its address holds a version
        return Response(self._assets[name], mimetype=ASSETS[name], headers=headers)


def do(visit: Visit, subject: str) -> Response:
    action = _named_action(FORMS, subject, visit.request.form)
    try:
        visit.require(action)
    except NotPermitted as error:
        audit.record_refusal(visit, action, error)
        raise
    return visit.done(audit.recorded(visit, action, FORMS[action]))


def confirm(visit: Visit, subject: str) -> Response:
    visit.require(action := _named_action(QUESTIONS, subject, visit.request.values))
    return QUESTIONS[action](visit, action)


def _named_action(offered: Iterable[Action], subject: str, fields: forms.Fields) -> Action:
    if not (by_name := {action.name: action for action in offered if action.subject == subject}):
        raise NoSuchPage(NO_PAGE)
    return by_name[forms.choice(fields, "action", by_name)]


def _is_same_origin(request: Request) -> bool:
    # The browser's own verdict holds behind any proxy, but it is sent only to HTTPS and loopback.
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    return request.origin == f"{request.scheme}://{request.host}"
