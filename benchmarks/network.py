"""A slow network: a proxy on loopback, in a process of its own, that holds back each reply.

The whole round trip is added to the replies. No client can tell that from half each way, and it
takes half the timers. It is a bare loop, since threads or asyncio would take too much of the
processor from the contenders.
"""

import select
import selectors
import socket
import subprocess
import sys
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from benchmarks.roster import ROOT
from tests.support.servers import with_port

CHUNK = 65_536
"""Bytes in one read. A larger buffer would be mapped and unmapped each time."""
RETRY = 0.0002
"""Seconds until a socket that was full is tried again."""


class Network:
    def __init__(self, server_port: int, round_trip: float) -> None:
        self.server_port, self.round_trip = server_port, round_trip
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.selector = selectors.DefaultSelector()
        self.selector.register(self.listener, selectors.EVENT_READ)
        self.selector.register(sys.stdin, selectors.EVENT_READ)
        self.in_flight: deque[tuple[float, socket.socket, bytes]] = deque()
        self.unsent: dict[socket.socket, bytearray] = defaultdict(bytearray)

    def run(self) -> None:
        """Until standard input closes."""
        while True:
            for key, _ in self.wait():
                if key.data:
                    self.receive(key.fileobj, *key.data)
                elif key.fileobj is self.listener:
                    self.accept()
                else:
                    return
            now = time.monotonic()
            while self.in_flight and self.in_flight[0][0] <= now:
                self.deliver(*self.in_flight.popleft()[1:])
            for target in list(self.unsent):
                self.send(target)

    def wait(self) -> list[tuple[selectors.SelectorKey, int]]:
        if not self.in_flight and not self.unsent:
            return self.selector.select()
        timeout = RETRY if self.unsent else max(0, self.in_flight[0][0] - time.monotonic())
        # epoll rounds a timeout up to a whole millisecond, and select() does not.
        return self.selector.select(0) if select.select([self.selector], [], [], timeout)[0] else []

    def accept(self) -> None:
        client, _ = self.listener.accept()
        server = socket.create_connection(("127.0.0.1", self.server_port))
        for source, target, delay in (client, server, 0), (server, client, self.round_trip):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            source.setblocking(False)
            self.selector.register(source, selectors.EVENT_READ, (target, delay))

    def receive(self, source: socket.socket, target: socket.socket, delay: float) -> None:
        try:
            data = source.recv(CHUNK)
        except ConnectionError:
            data = b""
        if not data:
            self.selector.unregister(source)
        if delay:
            self.in_flight.append((time.monotonic() + delay, target, data))
        else:
            self.deliver(target, data)

    def deliver(self, target: socket.socket, data: bytes) -> None:
        """No data means that the other end has closed."""
        if data:
            self.unsent[target] += data
        else:
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)

    def send(self, target: socket.socket) -> None:
        data = self.unsent[target]
        try:
            del data[: target.send(data)]
        except BlockingIOError:
            return
        except ConnectionError:
            data.clear()
        if not data:
            del self.unsent[target]


@contextmanager
def far_away(url: str, round_trip: float) -> Iterator[str]:
    """A URL for the same server on loopback, `round_trip` seconds further away."""
    if not round_trip:
        yield url
        return
    command = [sys.executable, "-m", __name__, str(urlsplit(url).port), str(round_trip)]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as proxy:
        yield with_port(url, int(proxy.stdout.readline()))


if __name__ == "__main__":
    network = Network(int(sys.argv[1]), float(sys.argv[2]))
    print(network.listener.getsockname()[1], flush=True)
    network.run()
