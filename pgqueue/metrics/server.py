"""Serves the metrics and the health checks."""

import logging
import socket
import threading
from collections.abc import Callable, Mapping
from http.server import ThreadingHTTPServer
from pathlib import Path

from prometheus_client import REGISTRY, CollectorRegistry, MetricsHandler

from pgqueue import Client, Error
from pgqueue.metrics.database import DatabaseCollector
from pgqueue.metrics.processes import FolderCollector

logger = logging.getLogger("pgqueue")


class Server:
    """Serves ``/metrics``, ``/healthz`` and ``/readyz`` in the background, until it is closed."""

    def __init__(
        self,
        host: str,
        port: int,
        registry: CollectorRegistry,
        probes: Mapping[str, Callable[[], list[str]]],
    ) -> None:
        class Handler(MetricsHandler):
            timeout = 10

            def do_GET(self) -> None:
                path = self.path.partition("?")[0]
                if path == "/metrics":
                    super().do_GET()
                elif path in probes:
                    problems = probes[path]()
                    self.answer(503 if problems else 200, "\n".join(problems or ["ok"]))
                else:
                    self.answer(404, "There is only /metrics, /healthz and /readyz.")

            def answer(self, status: int, text: str) -> None:
                self.send_response(status)
                self.send_header("Content-Type", "text/plain; charset=utf-8")
                self.end_headers()
                self.wfile.write(text.encode())

        class Listener(ThreadingHTTPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

            def handle_error(self, request: object, client_address: object) -> None:
                logger.warning("A request for metrics or health failed", exc_info=True)

        try:
            self._listener = Listener((host, port), Handler.factory(registry))
        except (OSError, OverflowError) as error:
            raise Error(
                f"cannot serve metrics on {host}:{port} ({error}): choose another port or host"
            ) from None
        #: The port that it listens on, which the system chose if 0 was asked for.
        self.port = self._listener.server_port
        threading.Thread(
            target=self._listener.serve_forever, args=[0.1], name="pgqueue-scrapes", daemon=True
        ).start()

    def close(self) -> None:
        self._listener.shutdown()
        self._listener.server_close()


def serve(
    client: Client,
    *,
    host: str = "127.0.0.1",
    port: int,
    folder: str | Path | None = None,
    healthy: Callable[[], list[str]] = list,
    ready: Callable[[], list[str]] | None = None,
) -> Server:
    """Serve the workers' and the database's metrics, and the health checks.

    :param folder: the ``PROMETHEUS_MULTIPROC_DIR`` of the worker processes. Without it, the
        workers' metrics are those in this process's default registry.
    :param healthy: returns the problems that make ``/healthz`` answer 503.
    :param ready: the same for ``/readyz``. The default is ``healthy``.
    """
    registry = CollectorRegistry()
    registry.register(REGISTRY if folder is None else FolderCollector(folder))
    registry.register(DatabaseCollector(client))
    return Server(host, port, registry, {"/healthz": healthy, "/readyz": ready or healthy})
