"""Serves the dashboard by itself, behind a token."""

import secrets
from collections.abc import Iterable
from urllib.parse import quote
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import waitress  # type: ignore[import-untyped]
from werkzeug import Request
from werkzeug.utils import redirect

from pgqueue import Client, Error
from pgqueue.web.app import Dashboard
from pgqueue.web.visit import with_query


def serve(client: Client, *, host: str = "127.0.0.1", port: int, read_only: bool = False) -> None:
    """Print an address that holds a new token, and serve the dashboard until interrupted."""
    if not 0 <= port <= 65535:
        raise Error(f"there is no port {port}: choose one from 0 to 65535")
    token = secrets.token_urlsafe(24)
    try:
        server = waitress.create_server(
            behind_token(client, token, read_only=read_only),
            host=host,
            port=port,
            ident="pgqueue",
            max_request_body_size=2**20,
        )
    except (OSError, ValueError) as error:
        raise Error(
            f"cannot serve the dashboard on {host}:{port} ({error}): choose another port or host"
        ) from None
    # A name with several addresses gets a server of another class, which lists them.
    port = getattr(server, "effective_port", None) or server.effective_listen[0][1]
    shown = f"[{host}]" if ":" in host else host
    print(f"The dashboard is at http://{shown}:{port}/?token={token}", flush=True)
    try:
        server.run()
    finally:
        server.close()


def behind_token(client: Client, token: str, *, read_only: bool = False) -> WSGIApplication:
    """The dashboard, for those who came with ``?token=`` once, or send it as a bearer token."""

    def is_token(given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(errors="replace"), token.encode())

    def cookie(request: Request) -> str:
        # Browsers share cookies between ports, and two dashboards must not sign each other out.
        return f"pgqueue_token_{request.environ['SERVER_PORT']}"

    def authorize(request: Request) -> bool:
        bearer = request.authorization.token if request.authorization else None
        return is_token(request.cookies.get(cookie(request))) or is_token(bearer)

    refusal = "Open the address that the server printed when it started: it holds the token."
    dashboard = Dashboard(client, authorize, read_only, refusal)

    def app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ)
        if not is_token(request.args.get("token")):
            return dashboard(environ, start_response)
        # The same page, with the token taken out of the address bar.
        query = [pair for pair in request.args.items(multi=True) if pair[0] != "token"]
        response = redirect(with_query(quote(request.path), query), 303)
        response.set_cookie(cookie(request), token, httponly=True, samesite="Lax")
        return response(environ, start_response)

    return app
