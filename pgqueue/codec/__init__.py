"""Values to JSON text and back: exactly as given, or an error that names the field.

``plain`` handles values with no declared type, and the limits. For the others, ``types`` says how
an annotation is stored, ``reading`` and ``writing`` build its hooks with cattrs, and ``typed``
joins them into an encoder and a decoder. ``shortcut`` writes the usual values more quickly.
"""

from pgqueue.codec.custom import register_type
from pgqueue.codec.hints import annotation_of, signature_of
from pgqueue.codec.plain import (
    BY_POSITION,
    MAX_BYTES,
    MAX_DEPTH,
    MAX_META_BYTES,
    canonical,
    decode_json,
    encode_json,
)
from pgqueue.codec.typed import Codec, codec_for, decoder_for, encoder_for, parameters_codec

__all__ = [
    "BY_POSITION",
    "MAX_BYTES",
    "MAX_DEPTH",
    "MAX_META_BYTES",
    "Codec",
    "annotation_of",
    "canonical",
    "codec_for",
    "decode_json",
    "decoder_for",
    "encode_json",
    "encoder_for",
    "parameters_codec",
    "register_type",
    "signature_of",
]
