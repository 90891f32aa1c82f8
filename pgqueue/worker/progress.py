"""The progress bar of a drain."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from typing import TypeAlias

from pgqueue.model.errors import DatabaseError
from pgqueue.model.states import FINAL
from pgqueue.runtime.outcomes import FAILED_ATTEMPT
from pgqueue.runtime.redaction import handlers_of

#: Is told, several times a second, how many runs have ended in each way.
Watch: TypeAlias = Callable[[Mapping[str, int]], None]

#: Seconds between counts of the jobs that remain, which handlers and others may add to.
RECOUNT_EVERY = 1.0
#: On a large backlog they are further apart, so as to take no more than this share of the time.
RECOUNT_SHARE = 0.02


def unwatched(endings: Mapping[str, int]) -> None:
    """The watch of a drain with no bar."""


@contextmanager
def progress_bar(count_remaining: Callable[[], int]) -> Iterator[Watch]:
    """A bar on standard error or in a notebook. It has no thread, so its process may fork."""
    from rich.console import Console  # slow to import, and only scripts need it
    from rich.progress import MofNCompleteColumn, Progress, TextColumn

    console = Console(stderr=True)
    columns = (
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[bad]}"),
    )
    # What handlers print goes above the bar, but only if it was bound for a terminal too.
    bar = Progress(
        *columns, console=console, auto_refresh=False, redirect_stdout=sys.stdout.isatty()
    )
    task, done, recount_at = bar.add_task("Jobs", total=None, bad=""), 0, 0.0
    # In a notebook, rich's own live display would need ipywidgets.
    cell = console.is_jupyter and import_module("IPython.display").display(bar, display_id=True)

    def recount() -> None:
        nonlocal recount_at
        began = time.monotonic()
        with suppress(DatabaseError):  # the worker reports an outage, and outlasts it
            bar.update(task, total=done + count_remaining())
        recount_at = began + max(RECOUNT_EVERY, (time.monotonic() - began) / RECOUNT_SHARE)

    def draw() -> None:
        if cell:
            cell.update(bar)
        else:
            bar.refresh()

    def watch(endings: Mapping[str, int]) -> None:
        nonlocal done
        done = sum(endings.get(state, 0) for state in FINAL)
        if time.monotonic() >= recount_at:
            recount()
        bad = [f"{endings[way]:,} {way}" for way in ("retried", "dead") if endings.get(way)]
        bar.update(task, completed=done, bad=", ".join(bad))
        draw()

    with _retries_unprinted(), nullcontext() if cell else bar:
        yield watch
        recount()
        draw()


@contextmanager
def _retries_unprinted() -> Iterator[None]:
    """Keep failed attempts, which the bar counts, off the screen. Other logs still get them."""
    handlers = [*handlers_of(logging.getLogger("pgqueue")), logging.lastResort]
    printing = [h for h in handlers if h and getattr(h, "stream", 0) in (sys.stdout, sys.stderr)]
    for handler in printing:
        handler.addFilter(_is_no_retry)
    try:
        yield
    finally:
        for handler in printing:
            handler.removeFilter(_is_no_retry)


def _is_no_retry(record: logging.LogRecord) -> bool:
    return record.msg != FAILED_ATTEMPT
