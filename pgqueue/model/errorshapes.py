"""The shape of an error: its headline without the parts that differ from job to job.

Shapes are worked out as errors are read, so they hold for any stored job and can be improved.
"""

import re
from functools import lru_cache

from pgqueue.model.text import headline

WILDCARD = "<*>"
#: A headline that was cut short ends at a place that depends on the length of its numbers. Its
#: shape ends well before that.
CUT_HEADLINE, CUT_SHAPE = 200, 120

_PARTS = re.compile(
    r"""
    (?P<code>  # a number that names the cause
        \b(?:HTTP|status|code|errno|SQLSTATE)(?:[ ]error)?[ :=]{1,2}\d+\b
        | \b[45]\d\d(?=[ ](?:Client|Server)[ ]Error)
    )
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
