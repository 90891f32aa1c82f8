"""Mounts the dashboard, a WSGI app, in Django's URLs."""

from collections.abc import Callable
from typing import Any

from django.db import connections, transaction
from django.http import HttpResponse
from django.urls import include, path
from django.views.decorators.csrf import csrf_exempt

from pgqueue.codec.errors import how_to_install
from pgqueue.django.conf import Misconfigured
from pgqueue.django.project import client

try:
    from werkzeug.wrappers import Request, Response

    from pgqueue.web import Access, create_app
    from pgqueue.web.mounting import mounted
except ModuleNotFoundError as error:
    raise Misconfigured(f"the dashboard needs {error.name}: {how_to_install('web')}") from error

_REQUEST = "pgqueue.django.request"


def active_superuser(request: Any) -> bool:
    user = getattr(request, "user", None)
    return bool(user and user.is_active and getattr(user, "is_superuser", False))


def dashboard(
    *, authorize: Callable[[Any], bool | Access] = active_superuser, read_only: bool = False
) -> Any:
    """The dashboard, for ``path("jobs/", dashboard())``. ``authorize`` gets Django's request."""

    def admit(wsgi_request: Request) -> bool | Access:
        request = wsgi_request.environ[_REQUEST]
        verdict, user = authorize(request), getattr(request, "user", None)
        if verdict is True and user is not None and user.is_authenticated:
            return Access(user.get_username())
        return verdict

    app = create_app(client, authorize=admit, read_only=read_only)

    def view(request: Any, page: str = "", **prefix: object) -> Any:
        page = page.removeprefix("/")  # the prefix may have been given without its slash
        answer = Response.from_app(app, _environ(request, page), buffered=True)
        return HttpResponse(answer.data, status=answer.status_code, headers=dict(answer.headers))

    # The app checks the origin itself, and on SQLite would wait for a request's transaction.
    view = csrf_exempt(view)
    for alias in connections:
        view = transaction.non_atomic_requests(alias)(view)
    return include([path("", view, name="pgqueue-dashboard"), path("<path:page>", view)])


def _environ(request: Any, page: str) -> dict[str, Any]:
    """Built from the request, since under ASGI Django has no WSGI environment."""
    return mounted(request.META, request.path, page, request.body) | {
        "HTTP_HOST": request.get_host(),
        "wsgi.url_scheme": request.scheme,
        _REQUEST: request,
    }
