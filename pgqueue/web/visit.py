"""One request: its links, and the ways to answer it."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar
from urllib.parse import parse_qsl, quote, unquote, urlencode

import attrs
import jinja2
from werkzeug import Request, Response
from werkzeug.datastructures import MultiDict
from werkzeug.routing import Map, MapAdapter
from werkzeug.utils import redirect

from pgqueue import Client, Error, HoldRecord, JobRecord, Stats
from pgqueue.client.actions import Action
from pgqueue.client.operators import holds_on, selectors_of
from pgqueue.model.rules import Hold
from pgqueue.store.reading import read
from pgqueue.web.access import Access, NotPermitted

FLASH_COOKIE = "pgqueue_flash"
#: In characters, which quoting can make twelve times as long. A cookie holds 4 KiB.
MAX_FLASH = 320
#: In seconds: long enough for the next page to load, however slow.
FLASH_LIFE = 30
#: How many holds ``stats`` lists, and how many are looked through for a row when there are more.
HOLDS_IN_STATS, MAX_HOLDS = 100, 10_000
#: Rows in a list: a screen or two.
PAGE = 50
#: The most bytes of one value that are read for a row of a list, and for a job's own page.
ROW_BYTES, PAGE_BYTES = 8 * 1024, 64 * 1024


class Flash(NamedTuple):
    """The message that says what came of an action, on the next page."""

    text: str
    warning: bool = False
    #: Where to go next, if not back to the form.
    page: str | None = None


@attrs.define(slots=False)
class Visit:
    client: Client
    request: Request
    routes: Map
    templates: jinja2.Environment
    access: Access = attrs.Factory(lambda: Access(actions=()))
    #: Why a form was refused, and what it held, when its page is shown again.
    problem: str = ""
    typed: MultiDict[str, str] = attrs.Factory(MultiDict)

    @cached_property
    def stats(self) -> Stats:
        return self.client.stats(period=None)

    @cached_property
    def urls(self) -> MapAdapter:
        return self.routes.bind("")

    @property
    def here(self) -> str:
        """This page without the prefix, for a form to come back to."""
        pairs = self.request.args.items(multi=True)
        return with_query(quote(self.request.path), [pair for pair in pairs if pair[0] != "back"])

    @property
    def url_here(self) -> str:
        """Where to refresh this page from, since after a refusal the browser is elsewhere."""
        return self._prefix + self.here

    @property
    def back(self) -> str | None:
        """The page that a form names in ``back``, if it is one of ours."""
        path, _, query = self.request.values.get("back", "").partition("?")
        if not path or not self.urls.test(path := unquote(path), "GET"):
            return None
        endpoint, values = self.urls.match(path, "GET")
        return with_query(self.path(endpoint, **values), parse_qsl(query))

    def jobs(self, ids: Sequence[int], max_bytes: int) -> list[JobRecord]:
        """Those of these jobs that still exist, in one read."""
        return read.records(self.client.store, ids, max_bytes)

    def is_paused(self, **selectors: str) -> bool:
        """Whether a hold names this queue, kind or group, and nothing else."""
        return Hold(**selectors) in map(selectors_of, self._holds)

    def holds_on(self, **selectors: str) -> list[HoldRecord]:
        """The holds that keep back any jobs of this queue, kind or group."""
        return list(holds_on(self.client, Hold(**selectors), self._holds))

    def may(self, action: Action) -> bool:
        return action.permission in self.access.actions

    def require(self, action: Action) -> None:
        if not self.may(action):
            raise NotPermitted(f"You do not have the permission to {action.permission}.")

    def path(self, endpoint: str, /, **values: object) -> str:
        return self.urls.build(endpoint, values)

    def url(self, endpoint: str, /, **values: object) -> str:
        return self._prefix + self.path(endpoint, **values)

    def form_url(self, action: Action) -> str:
        """Where the form of an action is posted."""
        return self.url("do", subject=action.subject, once=self._showing)

    def question_url(self, action: Action, /, **values: object) -> str:
        """The page that asks before an action."""
        return self.url("confirm", subject=action.subject, action=action.name, **values)

    def url_back(self) -> str:
        return self._prefix + (self.back or "/")

    def sent_back(self, page: str, problem: str) -> "Visit":
        """A visit to the page whose form this one was sent from."""
        path, _, query = page.partition("?")
        changes = {
            "REQUEST_METHOD": "GET",
            "PATH_INFO": unquote(path, "latin-1"),
            "QUERY_STRING": query,
        }
        request = Request(self.request.environ | changes)
        return attrs.evolve(self, request=request, problem=problem, typed=self.request.values)

    def page(self, template: str, /, **context: Any) -> Response:
        return self._with_flash(template, 200, stats=self.stats, **context)

    def question(
        self,
        action: Action,
        question: str,
        fields: Mapping[str, object],
        *,
        section: str,
        template: str = "question.html",
        **context: Any,
    ) -> Response:
        """The page that asks before an action, and then posts these fields.

        :param section: the page that is marked in the navigation, such as ``"workers"``.
        """
        return self.page(
            template, action=action, question=question, fields=fields, section=section, **context
        )

    def refused(self, template: str, error: Error, /, **context: Any) -> Response:
        """A page whose own fields are wrong."""
        self.problem = str(error)
        return self._with_flash(template, 400, stats=self.stats, **context)

    def done(self, flash: Flash) -> Response:
        """Go back after an action. The flash is in a cookie, so that no link can forge one."""
        response = redirect(self._prefix + flash.page if flash.page else self.url_back(), 303)
        response.set_cookie(
            FLASH_COOKIE,
            quote(f"{'warn' if flash.warning else 'good'} {flash.text[:MAX_FLASH]}"),
            max_age=FLASH_LIFE,
            path=self._prefix or "/",
            secure=self.request.is_secure,
            httponly=True,
            samesite="Strict",
        )
        return response

    def failure(self, status: int, title: str, message: str) -> Response:
        return self._with_flash(
            "error.html", status, stats=None, code=status, title=title, message=message
        )

    def refusal(self, message: str) -> Response:
        """For a stranger, who may not load the style sheet either."""
        return self._render("refusal.html", 403, message=message)

    @cached_property
    def _holds(self) -> list[HoldRecord]:
        holds = self.stats.holds
        return holds if len(holds) < HOLDS_IN_STATS else self.client.holds(limit=MAX_HOLDS)

    @cached_property
    def _showing(self) -> str:
        """Tells a form that is sent twice from the same form on a later page."""
        return secrets.token_urlsafe(12)

    @property
    def _prefix(self) -> str:
        return quote(self.request.root_path)

    def _with_flash(self, template: str, status: int, /, **context: Any) -> Response:
        # A page that refreshes itself, perhaps in another tab, must leave the flash for its own.
        cookies = {} if "Pgqueue-Refresh" in self.request.headers else self.request.cookies
        tone, _, flash = unquote(cookies.get(FLASH_COOKIE, "")).partition(" ")
        response = self._render(template, status, tone=tone, flash=flash, **context)
        if flash:
            response.delete_cookie(FLASH_COOKIE, path=self._prefix or "/")
        return response

    def _render(self, template: str, status: int, /, **context: Any) -> Response:
        page = self.templates.get_template(template).render(visit=self, url=self.url, **context)
        # JSON may hold a lone surrogate, which UTF-8 cannot.
        return Response(page.encode(errors="backslashreplace"), status, mimetype="text/html")


def with_query(path: str, pairs: Iterable[tuple[str, str]]) -> str:
    return f"{path}?{query}" if (query := urlencode(list(pairs))) else path


class HasId(Protocol):
    @property
    def id(self) -> int: ...


T = TypeVar("T", bound=HasId)


def paged(found: Sequence[T]) -> tuple[Sequence[T], int | None]:
    """A page, and the id that the next one starts before, if there is a next."""
    return found[:PAGE], found[PAGE - 1].id if len(found) > PAGE else None
