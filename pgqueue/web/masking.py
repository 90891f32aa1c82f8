"""Keeps secrets off the screen."""

import re
from collections.abc import Iterable, Iterator

from pgqueue import JobRecord, Omitted

MASK = "••••••"
#: Shorter secrets would match by chance in an error's text.
SHORTEST_SECRET = 6
MAX_SECRETS = 50

_WORDS = (
    r"pass(?:word|wd|phrase|code)|pwd|secret|token|credential|authorization|cookie"
    r"|(?:api|access|private|signing)[-_ ]?key|card[-_ ]?number|cvv|cvc"
)
_SECRET_KEY = re.compile(_WORDS, re.IGNORECASE)
# Every repeat is bounded or cannot fail, so that no text takes long.
_ASSIGNMENT = re.compile(
    rf"""((?:{_WORDS})[\w-]{{0,30}}(?:\\?["'] ?[:=] ?|=|: (?=\\?["']|bearer |basic )))"""
    r"""(?:\\?"[^"\n]*"?|'[^'\n]*'?|(?:bearer |basic )?[^\s&,;)}]+)""",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,200}:)[^\s/]{1,200}(?=@)")
_ERROR_CLASS = re.compile(r"[A-Z][A-Za-z]{0,80}: ")


def is_secret(key: str) -> bool:
    return _SECRET_KEY.search(key) is not None


def masked(value: object, secrets: Iterable[str] = ()) -> object:
    """A JSON value without what it holds under secret keys, at any depth."""
    if isinstance(value, dict):
        return {k: MASK if is_secret(k) else masked(v, secrets) for k, v in value.items()}
    if isinstance(value, list):
        return [masked(item, secrets) for item in value]
    return scrub(value, secrets) if isinstance(value, str) else value


def scrub(text: str, secrets: Iterable[str] | None = ()) -> str:
    """Text without these secrets, the passwords in URLs, and the likes of ``token=...``.

    If the secrets are unknown, all that is left of an error is its class.
    """
    if secrets is None:
        return f"{heading[0]}{MASK}" if (heading := _ERROR_CLASS.match(text)) else MASK
    for secret in secrets:
        text = text.replace(secret, MASK)
    return _URL_PASSWORD.sub(rf"\1{MASK}", _ASSIGNMENT.sub(rf"\1{MASK}", text))


def secrets_of(*jobs: JobRecord) -> list[str] | None:
    """The secret strings in jobs, which their errors and logs may quote. Longest first.

    They are unknown if a value was too large to be read.
    """
    values = [value for job in jobs for value in (job.args, job.output, *job.steps.values())]
    if any(isinstance(value, Omitted) for value in values):
        return None
    found = set(_secrets([[job.args, job.meta, job.output, job.steps] for job in jobs], False))
    return sorted(found, key=len, reverse=True)[:MAX_SECRETS]


def _secrets(value: object, under_secret_key: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets(item, under_secret_key or is_secret(key))
    elif isinstance(value, list):
        for item in value:
            yield from _secrets(item, under_secret_key)
    elif under_secret_key and isinstance(value, str) and len(value) >= SHORTEST_SECRET:
        yield value
