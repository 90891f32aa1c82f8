"""Encryption keys, and the sealing of JSON text under them.

A sealed value is ``enc1:``, its key's id, a colon, and the Base64 of a nonce and a ciphertext.
JSON never begins so, and therefore nothing that a user gives can be mistaken for one.

The cipher is AES-256-GCM-SIV (RFC 8452) with random nonces. Plain GCM allows a key only 2**32 of
those, which a busy queue passes in days, and a repeated one would break it. Here a repeat shows
only whether the two values are equal.

Each value is bound to a context, such as "the output of job 7", and opens only in that context.
The binding is a keyed hash of the context, which is encrypted after the JSON and written as white
space. The cipher's associated data would be the usual place, but release 0.2.0 could not open such
a value, and its web servers go on reading during an upgrade. What 0.2.0 sealed has no binding.
"""

import os
import re
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import product
from typing import TypeAlias, TypeVar

from pgqueue.codec.errors import DecryptError, InvalidInput, cannot_decrypt, how_to_install

#: A list of keys, or one string with commas between them.
Keys: TypeAlias = str | Sequence[str]
Text = TypeVar("Text", str, str | None)

SEALED = "enc1:"
#: The length of all that comes before the Base64. An id is eight hexadecimal digits.
HEADER = len(SEALED) + 9
NONCE_BYTES, TAG_BYTES = 12, 16
#: A binding is a hash of 8 bytes, in base 4 with JSON's four kinds of white space, and then this.
BINDING_END = "\t\r"
BINDING_BYTES = 32 + len(BINDING_END)
#: Each call for random bytes lets go of the GIL, which takes a busy worker milliseconds to regain.
NONCES_AT_ONCE = 1_024

# The prefix lets a secret scanner find a key, and keeps any other secret from passing for one.
_KEY = re.compile("pgqk_([0-9a-f]{64})")
_HEADER = re.compile(SEALED + "([0-9a-f]{8}):")
_AS_WHITE_SPACE = [a + b + c + d for a, b, c, d in product(" \t\n\r", repeat=4)]

#: Each with the id of the process that drew it, since uWSGI's fork runs no hook.
_nonces: list[tuple[int, bytes]] = []
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_nonces.clear)


def new_key() -> str:
    """A new random encryption key. Whatever it protects is lost if the key is."""
    return f"pgqk_{os.urandom(32).hex()}"


def key_of(stored: str) -> str | None:
    """The id of the key that a value needs, or ``None`` if it is plain. Its header is enough."""
    return stored[len(SEALED) : HEADER - 1] if stored.startswith(SEALED) else None


def sealed_size(size: int) -> int:
    return HEADER + (4 * (NONCE_BYTES + size + BINDING_BYTES + TAG_BYTES) + 2) // 3


def opened_size(size: int) -> int:
    return max(0, 3 * (size - HEADER) // 4 - NONCE_BYTES - BINDING_BYTES - TAG_BYTES)


class Keyring:
    """The first key seals, and any of them opens. With none it is false, and seals nothing.

    :param source: the keys, a function that gives them at first use, or ``None`` for
        those in ``PGQUEUE_KEYS``.
    """

    def __init__(self, source: Keys | Callable[[], Keys | None] | None) -> None:
        if callable(source):
            self._source = source
        else:
            self._keys = _load(source)

    def __bool__(self) -> bool:
        return bool(self._keys)

    def __repr__(self) -> str:
        return f"<Keyring {self.ids}>"

    @property
    def ids(self) -> list[str]:
        """They name the keys without revealing them."""
        return [key.id for key in self._keys.values()]

    def reload(self) -> None:
        """Call the function again at the next use."""
        for cached in ("_keys", "_first"):
            vars(self).pop(cached, None)

    def seal(self, text: Text, context: str) -> Text:
        """What to store for this JSON. One that is sealed already stays as it is."""
        if (key := self._first) is None or text is None or text.startswith(SEALED):
            return text
        nonce = _nonce()
        sealed = nonce + key.cipher.encrypt(nonce, (text + key.binding(context)).encode(), None)
        return key.header + b2a_base64(sealed).rstrip(b"=\n").decode()

    def open(self, stored: Text, context: str) -> Text:
        """The JSON of a sealed or plain value. Raises ``MissingKey`` or ``DecryptError``."""
        if stored is None or not stored.startswith(SEALED):
            return stored
        if (key := self._keys.get(stored[:HEADER])) is None:
            header = _HEADER.match(stored)
            raise cannot_decrypt(header[1] if header else None)
        try:
            body = stored[HEADER:].encode()
            sealed = a2b_base64(body + b"==")
            # Base64 overlooks some changes, such as one to the spare bits at its end.
            if b2a_base64(sealed).rstrip(b"=\n") == body:
                text = key.cipher.decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], None).decode()
                if not text.endswith(BINDING_END):
                    return text
                if text.endswith(key.binding(context)):
                    return text[:-BINDING_BYTES]
        except key.refusals:
            pass
        raise DecryptError

    @cached_property
    def _keys(self) -> dict[str, "_Key"]:
        return _load(self._source())

    @cached_property
    def _first(self) -> "_Key | None":
        return next(iter(self._keys.values()), None)


class _Key:
    def __init__(self, secret: bytes) -> None:
        try:
            from cryptography.exceptions import InvalidTag
            from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV
            from cryptography.hazmat.primitives.hashes import SHA256
            from cryptography.hazmat.primitives.kdf.hkdf import HKDF
        except ImportError as error:
            raise InvalidInput(
                f"keys need the extra 'crypto' ({error}): {how_to_install('crypto')}"
            ) from None
        self.id = HKDF(SHA256(), 4, salt=None, info=b"pgqueue id").derive(secret).hex()
        self.header = f"{SEALED}{self.id}:"
        self.cipher = AESGCMSIV(HKDF(SHA256(), 32, salt=None, info=b"pgqueue enc1").derive(secret))
        self.refusals = InvalidTag, ValueError
        hash_key = HKDF(SHA256(), 32, salt=None, info=b"pgqueue binding").derive(secret)
        self._hash = blake2b(key=hash_key, digest_size=8)
        # The args of a kind all have one context, so a bulk enqueue or a claim hashes it once.
        self.binding = lru_cache(maxsize=256)(self._binding)

    def _binding(self, context: str) -> str:
        hashed = self._hash.copy()
        hashed.update(context.encode())
        return hashed.digest().decode("latin-1").translate(_AS_WHITE_SPACE) + BINDING_END


def _load(given: object) -> dict[str, _Key]:
    """The keys by their headers. No message quotes what was given: it may be nearly a key."""
    what, given = "keys", given() if callable(given) else given
    if given is None:
        what, given = "PGQUEUE_KEYS", os.environ.get("PGQUEUE_KEYS", "").strip() or []
    keys = given.split(",") if isinstance(given, str) else given
    if not isinstance(keys, list | tuple):
        raise InvalidInput(f"keys must be a list, newest first, not a {type(keys).__name__}")
    loaded = []
    for place, key in enumerate(keys, 1):
        if not isinstance(key, str) or not (match := _KEY.fullmatch(key.strip())):
            raise InvalidInput(
                f"item {place} of {what} is not a key, which is a string of pgqk_ and 64"
                " hexadecimal digits: make one with `pgqueue keys new` or pgqueue.new_key()"
            )
        loaded.append(_Key(bytes.fromhex(match[1])))
    return {key.header: key for key in loaded}


def _nonce() -> bytes:
    pid = os.getpid()
    while True:
        try:
            drawn_by, nonce = _nonces.pop()
        except IndexError:
            noise = os.urandom(NONCES_AT_ONCE * NONCE_BYTES)
            starts = range(0, len(noise), NONCE_BYTES)
            _nonces.extend([(pid, noise[at : at + NONCE_BYTES]) for at in starts])
        else:
            if drawn_by == pid:
                return nonce


NO_KEYS = Keyring([])
