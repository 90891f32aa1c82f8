"""The text of errors and logs, which is capped and escaped but never refused.

An error's shape is its headline without the parts that differ from job to job. Shapes are worked
out as errors are read, so they hold for any stored job and can be improved.
"""

import re
from functools import lru_cache
from http import HTTPStatus

#: Characters kept of each, so that 25 failed attempts leave well under a megabyte on a job.
MAX_MESSAGE = 2_000
MAX_TRACEBACK = 12_000


def storable(text: str, limit: int) -> str:
    """Escape what a database refuses, and cut the middle out of what is too long."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} [{len(text) - limit} characters cut] {text[-limit // 2 :]}"
    return text.replace("\0", "\\x00").encode("utf-8", "backslashreplace").decode()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def headline(message: str) -> str:
    """The short form of an error, by which dead jobs are grouped."""
    line = message.partition("\n")[0][:200]
    return line.encode(errors="replace")[:500].decode(errors="ignore")  # to fit in an index entry


WILDCARD = "<*>"
#: A headline that was cut short ends at a place that depends on the length of its numbers. Its
#: shape ends well before that.
CUT_HEADLINE, CUT_SHAPE = 200, 120

_HTTP_ERRORS = [status for status in HTTPStatus if status >= HTTPStatus.BAD_REQUEST]
_HTTP_CODE = "|".join(str(status.value) for status in _HTTP_ERRORS)
_HTTP_PHRASE = "|".join(re.escape(f"{status.value} {status.phrase}") for status in _HTTP_ERRORS)
_PARTS = re.compile(
    rf"""
    (?P<code>  # a number that names the cause
        \b(?:HTTP|status|(?:[a-z]+_)?code|errno|SQLSTATE)(?:[ ]error)?[ :=]{{1,2}}\d+\b
        | \b[45]\d\d(?=[ ](?:Client|Server)[ ]Error)
        | \b(?:returned|responded|response|answered|replied|received|got|failed|error)
            (?:[ ]with)?(?:[ ]an?)?[ :=(\[]{{1,2}}(?:{_HTTP_CODE})\b(?![.,:]\d)
        | \b(?-i:{_HTTP_PHRASE})
    )
    """
    r"""
    | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b  # a UUID
    | [\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+  # an e-mail address
    | (?<![a-z0-9])(?=[a-z]*\d)[a-z0-9]{8,}  # a hash or a random id
    | (?<![a-z0-9])\d+(?:[.,:]\d+)*  # a number or a time, but not the 3 of S3
    """,
    re.IGNORECASE | re.VERBOSE,
)
_ERROR_CLASS = re.compile(r"^[A-Z]\w*: ")


# Errors repeat, and a dashboard asks about the same ones every few seconds.
@lru_cache(maxsize=8_000)
def shape_of(error: str) -> str:
    """Of a headline. One with no part that may differ is its own shape."""
    message = _ERROR_CLASS.sub("", error, count=1)
    shape = error.removesuffix(message) + _PARTS.sub(lambda m: m["code"] or WILDCARD, message)
    if len(error) >= CUT_HEADLINE and WILDCARD in shape[:CUT_SHAPE]:
        return f"{shape[:CUT_SHAPE]}…"
    shape = headline(shape)  # as a filter, it will be cut like any error
    return shape if WILDCARD in shape else error
