"""The harness's end of the protocol in ``contenders/protocol.py``."""

import json
import multiprocessing
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self

from benchmarks.roster import ROOT, Contender


class RunFailed(Exception):
    """The run proves nothing: a process died, or a job was lost or repeated."""


def in_fresh_process(function: Callable[..., Any], *arguments: object) -> Any:
    """Call a module-level function that forks, or changes settings for the whole process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


class Process:
    """A contender's process. Entering waits until it has finished its imports."""

    def __init__(self, contender: Contender, url: str, *arguments: str) -> None:
        self.contender = contender
        self._child = subprocess.Popen(
            [*contender.command(), url, *contender.arguments, *arguments],
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.pid = self._child.pid

    def __enter__(self) -> Self:
        self.ask("ping")
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._child.kill()
        self._child.communicate()

    def ask(self, command: str, *arguments: object) -> Any:
        self.send(command, *arguments)
        return self.receive()

    def send(self, command: str, *arguments: object) -> None:
        self._command = command
        with suppress(BrokenPipeError):  # `receive` reports it.
            print(json.dumps([command, *arguments]), file=self._child.stdin, flush=True)

    def receive(self) -> Any:
        try:
            return json.loads(self._child.stdout.readline())
        except json.JSONDecodeError as error:
            raise RunFailed(f"{self.contender.name} gave no answer to {self._command!r}") from error

    def start_working(self, *, with_start_times: bool = False) -> None:
        self.ask("prepare", with_start_times)
        self.ask("work")

    def load(self, jobs: int) -> None:
        """Enqueue the jobs numbered from 0, in bulk."""
        size = self.contender.bulk_size
        ids = sum(self.ask("enqueue_many", n, min(n + size, jobs)) for n in range(0, jobs, size))
        if ids != jobs:
            raise RunFailed(f"{self.contender.name} returned {ids} ids for {jobs} jobs")


@contextmanager
def processes(
    count: int, contender: Contender, url: str, *arguments: str
) -> Iterator[list[Process]]:
    """Several of one contender, which do their imports side by side."""
    with ExitStack() as stack:
        started = [stack.push(Process(contender, url, *arguments)) for _ in range(count)]
        for process in started:
            process.ask("ping")
        yield started
