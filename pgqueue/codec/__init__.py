"""Values to JSON text and back: exactly as given, or an error that names the field.

``plain`` handles values with no declared type. For the others, ``annotations`` turns a type into
a tree of shapes (``shapes``, ``records``, ``models``, ``custom``), each of which converts its part
both ways, and ``typed`` makes an encoder and a decoder of that tree.
"""

from pgqueue.codec.custom import register_type
from pgqueue.codec.hints import annotation_of, signature_of
from pgqueue.codec.plain import (
    MAX_BYTES,
    MAX_DEPTH,
    MAX_META_BYTES,
    canonical,
    decode_json,
    encode_json,
)
from pgqueue.codec.typed import Codec, codec_for, decoder_for, encoder_for, parameters_codec

__all__ = [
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
