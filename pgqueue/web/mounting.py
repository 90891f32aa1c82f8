"""Hands a framework's request to the dashboard."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any


def mounted(environ: Mapping[str, Any], path: str, page: str, body: bytes | None) -> dict[str, Any]:
    """The WSGI environment for a request to ``path``, which ends in the dashboard's ``page``.

    ``body`` takes the place of a stream that the framework has read.
    """
    root = path.removesuffix(page).removesuffix("/")
    changes: dict[str, Any] = {
        "SCRIPT_NAME": root.encode().decode("latin-1"),
        "PATH_INFO": f"/{page}".encode().decode("latin-1"),
    }
    if body is not None:
        changes |= {"CONTENT_LENGTH": str(len(body)), "wsgi.input": BytesIO(body)}
    return {**environ, **changes}
