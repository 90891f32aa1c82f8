"""Values to JSON text and back: exactly as given, or an error that names the field."""

from pgqueue.codec.plain import (
    MAX_BYTES,
    MAX_DEPTH,
    MAX_META_BYTES,
    canonical,
    decode_json,
    encode_json,
)
from pgqueue.codec.typed import decoder_for, encoder_for

__all__ = [
    "MAX_BYTES",
    "MAX_DEPTH",
    "MAX_META_BYTES",
    "canonical",
    "decode_json",
    "decoder_for",
    "encode_json",
    "encoder_for",
]
