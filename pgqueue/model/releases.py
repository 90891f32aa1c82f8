"""Which releases' workers may run on which version of the tables."""

from pgqueue.model.errors import SchemaError


def as_number(release: str) -> int:
    """The form in which the tables store and compare a release: 1.2.3 is 1002003."""
    major, minor, patch = map(int, release.split("."))
    return major * 1_000_000 + minor * 1_000 + patch


RELEASE = as_number("0.3.0")


class WorkerTooOld(SchemaError):
    """A later release has migrated the tables in a way that this one's workers cannot follow."""


def check_release(oldest: int) -> None:
    if oldest > RELEASE:
        raise WorkerTooOld(
            f"the tables need workers of pgqueue {_as_text(oldest)} or later, and this is"
            f" {_as_text(RELEASE)}: upgrade pgqueue, and start the worker again"
        )


def _as_text(number: int) -> str:
    return f"{number // 1_000_000}.{number // 1_000 % 1_000}.{number % 1_000}"
