"""Work in parts, so that no statement or transaction is long."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """``itertools.batched``, which Python 3.11 lacks."""
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


def batches_by_bytes(
    items: Iterable[T], size_of: Callable[[T], int], max_bytes: int, max_items: float = math.inf
) -> Iterator[list[T]]:
    """A batch ends with the item that takes it to either limit, so a huge item fits in one too."""
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        if (size := size + size_of(item)) >= max_bytes or len(batch) >= max_items:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
