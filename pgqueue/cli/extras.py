"""Features that need an optional package."""

from collections.abc import Iterator
from contextlib import contextmanager

import click


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wraps the feature's imports."""
    try:
        yield
    except ImportError as error:
        raise click.ClickException(
            f"{feature} needs the extra {extra!r} ({error}): install pgqueue again with [{extra}]"
        ) from None
