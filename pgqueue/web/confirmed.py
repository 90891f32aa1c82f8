"""The jobs that a page has counted travel in its form, so that its button acts on no others."""

import base64
import struct
import zlib
from collections.abc import Sequence
from itertools import accumulate, pairwise

from pgqueue import InvalidInput

#: One confirmation covers at most this many jobs, which keeps the form and the request short.
MAX_JOBS = 100_000
_ID = struct.Struct("<q")


def pack(ids: Sequence[int]) -> str:
    """The gaps between ids are small and alike, so they compress to a byte or two each."""
    gaps = b"".join(_ID.pack(id - before) for before, id in pairwise([0, *sorted(ids)]))
    return base64.urlsafe_b64encode(zlib.compress(gaps)).decode()


def unpack(text: str | None) -> list[int]:
    reader = zlib.decompressobj()
    try:
        gaps = reader.decompress(base64.urlsafe_b64decode(text or ""), MAX_JOBS * _ID.size + 1)
        if reader.eof:
            return list(accumulate(gap for (gap,) in _ID.iter_unpack(gaps)))
    except (ValueError, zlib.error, struct.error):
        pass
    raise InvalidInput("the form does not say which jobs were confirmed: go back and reload")
