"""Finds secrets in values and in text, and masks them for the dashboard and its log."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from pgqueue.model.records import Encrypted, JobRecord, Omitted

MASK = "••••••"
#: Shorter secrets would match by chance in an error's text.
SHORTEST_SECRET = 6
#: Each is searched for in every text of its job. With more, the texts are hidden whole.
MAX_SECRETS = 500

# A word counts wherever it is in a key, as in "dbpassword", unless what follows makes it innocent.
_WORDS = (
    r"(?:pass(?:word|wd|phrase|code)|pwd|secret|token|credential|authorization|cookie"
    r"|(?:api|access|private|signing)[-_ ]?key|card[-_ ]?number|cvv|cvc)"
    r"(?!ar[iy]|ion|i[sz]|less|cutter|s?[-_ ]?(?:count|limit|length|type|ttl|expir|usage|used))"
)
_SECRET_KEY = re.compile(_WORDS, re.IGNORECASE)
# Every repeat is bounded or cannot fail, so that no text takes long.
_ASSIGNMENT = re.compile(
    rf"""(?P<key>{_WORDS}[\w-]{{0,30}})"""
    r"""(?P<sign>\\?["'] ?[:=] ?|=|: (?=\\?["']|bearer |basic )"""
    r"""|["'], b?(?=["'][^"'\n]{0,2000}["'][)\]]))"""  # a pair
    r"""(?P<value>\\?"[^"\n]*"?|'[^'\n]*'?|(?:bearer |basic )?[^\s&,;)}]+)""",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,200}:)([^\s/]{1,200})(?=@)")
_BEARER = re.compile(r"(\bbearer )((?=[\w.~+/-]{0,40}\d)[\w.~+/=-]{8,})", re.IGNORECASE)
_CARD = re.compile(r"(?<![\w-])[2-6](?:[ -]?[0-9]){14,15}(?![\w-])")
#: A part of a secret that may be quoted alone, such as the token of a header. "Bearer" is shorter.
_PART = re.compile(r"[^\s;=:]{8,}")
#: What stands for the middle of a text that was too long to store.
_CUT = re.compile(r"( \[\d+ characters cut\] )")
_ERROR_CLASS = re.compile(r"[A-Z][A-Za-z]{0,80}: ")


def masked(value: object, secrets: Iterable[str] = ()) -> object:
    """A JSON value without what it holds under secret keys, at any depth."""
    if isinstance(value, dict | list):
        shown = {
            place: MASK if secret else masked(item, secrets)
            for place, item, secret in _members(value)
        }
        return shown if isinstance(value, dict) else list(shown.values())
    return scrub(value, secrets) if isinstance(value, str) else value


def scrub(text: str, secrets: Iterable[str] | None = ()) -> str:
    """Text without these secrets, card numbers, passwords in URLs, and the likes of ``token=...``.

    If the secrets are unknown, all that is left of an error is its class. Shorten a text only
    afterwards, since half a secret is not recognised.
    """
    if secrets is None:
        return f"{heading[0]}{MASK}" if (heading := _ERROR_CLASS.match(text)) else MASK
    for secret in secrets:
        text = _without_halves(text.replace(secret, MASK), secret)
    text = _ASSIGNMENT.sub(_assigned, text)
    text = _BEARER.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}", text))
    return _CARD.sub(lambda number: MASK if _passes_luhn(number[0]) else number[0], text)


def secrets_of(job: JobRecord, *more: object) -> list[str] | None:
    """The secrets in a job, in each form that its errors and logs may quote. Longest first.

    They are unknown if a value was too large to be read.
    """
    values = job.args, job.output, *job.steps.values(), *job.published.values()
    if any(isinstance(value, Omitted) for value in values):
        return None
    return secrets_in([*values_of(job), *more])


def values_of(job: JobRecord) -> list[object]:
    return [job.args, job.meta, job.output, job.steps, job.published]


def quotes(text: str, secret: str) -> bool:
    return secret in text or _without_halves(text, secret) != text


def is_marker(value: object) -> bool:
    """Whether it stands for a value that was not read."""
    return isinstance(value, Omitted | Encrypted)


def secrets_in(value: object) -> list[str] | None:
    found = spellings(value)
    return sorted(found, key=len, reverse=True) if len(found) <= MAX_SECRETS else None


def spellings(value: object) -> set[str]:
    """Each secret in a value, in each form that a text may quote it in."""
    return {
        form
        for secret in _secrets(value, False)
        for form in (secret, json.dumps(secret)[1:-1], *_PART.findall(secret))
        if len(form) >= SHORTEST_SECRET
    }


def _is_secret(key: object, value: object) -> bool:
    if not isinstance(key, str) or value is None or isinstance(value, bool):
        return False
    if isinstance(value, int | float) or (isinstance(value, str) and value.isdecimal()):
        key = key.lower().replace("tokens", "")  # a number of tokens is a quantity
    return _SECRET_KEY.search(key) is not None


def _members(value: dict[str, Any] | list[Any]) -> Iterator[tuple[object, object, bool]]:
    """Each member's place, the member, and whether it is a secret.

    Headers also come as ``[name, value]`` and as ``{"name": ..., "value": ...}``.
    """
    if isinstance(value, list):
        is_pair = len(value) == 2 and _is_secret(*value)
        return ((place, item, is_pair and place == 1) for place, item in enumerate(value))
    name = next((item for key, item in value.items() if key.lower() in ("name", "key")), None)
    return (
        (key, item, _is_secret(name if key.lower() == "value" else key, item))
        for key, item in value.items()
    )


def _secrets(value: object, is_secret: bool) -> Iterator[str]:
    if isinstance(value, dict | list):
        for _, item, secret in _members(value):
            yield from _secrets(item, is_secret or secret)
    elif is_secret:
        yield str(value)
    elif isinstance(value, str):
        for pattern in (_URL_PASSWORD, _BEARER):
            yield from (found[2] for found in pattern.finditer(value))


def _assigned(found: re.Match[str]) -> str:
    if _is_secret(found["key"], found["value"]):
        return f"{found['key']}{found['sign']}{MASK}"
    return found[0]


def _without_halves(text: str, secret: str) -> str:
    """Without the beginning of a secret just before a cut, or its end just after."""
    if len(pieces := _CUT.split(text, 1)) == 1:
        return text
    head, cut, tail = pieces
    for size in range(min(len(secret), len(text)), SHORTEST_SECRET - 1, -1):
        if head.endswith(secret[:size]):
            head = head[:-size] + MASK
        if tail.startswith(secret[-size:]):
            tail = MASK + tail[size:]
    return head + cut + tail


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
