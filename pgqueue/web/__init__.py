"""The dashboard, from the ``web`` extra: a WSGI app, and a server for it."""

from pgqueue.web.access import Access
from pgqueue.web.app import create_app
from pgqueue.web.server import serve

__all__ = ["Access", "create_app", "serve"]
