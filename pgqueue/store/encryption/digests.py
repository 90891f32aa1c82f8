"""Hides the digests of args, which would let a reader of the database confirm a guess.

A hidden digest is an HMAC of the plain one under one stored secret. The keys only wrap that secret,
so a rotation changes no digest. Once it exists no plain digest is added, and those that are left
count until ``reencrypt`` has replaced them.
"""

import hmac
import json
import secrets
from typing import NamedTuple

from pgqueue.drivers.session import Session
from pgqueue.store.encryption.columns import SECRET

#: Begins a hidden digest. It sorts after every plain one, since those are hexadecimal.
HIDDEN = "h"


class Secret(NamedTuple):
    value: bytes
    #: Whether any unique key still has a plain digest.
    plain_keys_left: bool
    #: Whether this transaction has made it, from a snapshot that may miss some of those keys.
    plain_keys_unseen: bool

    def __repr__(self) -> str:
        return "<Secret>"

    def hide(self, digest: str) -> str:
        """A digest that is hidden already stays as it is."""
        if digest.startswith(HIDDEN):
            return digest
        return HIDDEN + hmac.digest(self.value, digest.encode(), "sha256")[:16].hex()


def secret_of(session: Session, *, create: bool = True) -> Secret | None:
    """Read the secret, which a session with keys makes if need be. It may raise ``MissingKey``.

    It is not cached, since the transaction that made it may have rolled back.
    """
    rows = session.run("secret")
    if create and not rows and session.keys:
        session.run("lock_unique_keys")
        session.run("add_secret", value=json.dumps(secrets.token_hex(32)))
        rows = session.run("secret")
    for stored, lowest, unseen in rows:
        value = bytes.fromhex(json.loads(SECRET.open(session.keys, stored)))
        return Secret(value, lowest is not None and lowest < HIDDEN, bool(unseen))
    return None
