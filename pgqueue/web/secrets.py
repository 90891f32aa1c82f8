"""Finds the secrets that a job's errors may quote, and lets people edit values that have masks."""

import json
from collections.abc import Iterable
from typing import Any

import attrs

from pgqueue import Client, InvalidInput, JobRecord
from pgqueue.model.checks import MAX_INT
from pgqueue.model.masking import MASK, masked
from pgqueue.store.jobs import secrets as stored


def secrets_around(client: Client, job: JobRecord) -> list[str] | None:
    """The secrets that a job's texts may quote, or ``None`` if they are unknown."""
    return stored.secrets_around(client.store.on(client.connection()), job)


def all_secrets(client: Client, job: JobRecord, **changes: Any) -> list[str] | None:
    """``secrets_around``, even if that takes reading values which were too large for this record.

    ``changes`` are fields that an edit is about to replace.
    """
    if (secrets := secrets_around(client, attrs.evolve(job, **changes))) is None:
        return secrets_around(client, attrs.evolve(whole_record(client, job), **changes))
    return secrets


def whole_record(client: Client, job: JobRecord) -> JobRecord:
    """Read all its values. With ``max_bytes``, one that cannot be decrypted raises no error."""
    return client.get(job.id, max_bytes=MAX_INT)


def restored(edited: Any, shown: Any, real: Any) -> Any:
    """``edited``, with the real value wherever it has a mask that was ``shown`` in that place."""
    if not _masks_in(edited):
        return edited
    if isinstance(edited, dict) and isinstance(shown, dict):
        return {key: restored(item, shown.get(key), real.get(key)) for key, item in edited.items()}
    if isinstance(edited, list) and isinstance(shown, list) and _keep_their_places(edited, shown):
        added = [restored(item, None, None) for item in edited[len(shown) :]]
        return [*map(restored, edited, shown, real), *added]
    if isinstance(edited, str) and edited == shown:
        return real
    raise InvalidInput(
        f"a value with {MASK} in it was changed or moved, so what that stands for is unknown:"
        " put it back as it was, or type the whole value"
    )


def check_still_masked(edited: object, new: object, secrets: Iterable[str]) -> None:
    """Refuse an edit that would reveal a secret, as renaming a header would."""
    if _masks_in(masked(new, secrets)) < _masks_in(edited):
        raise InvalidInput("that change would reveal a masked value: type the whole value anew")


def differ(first: object, second: object) -> bool:
    """Compare two values as JSON, since to Python 1 and true are equal."""
    return json.dumps(first) != json.dumps(second)


def _keep_their_places(edited: list[Any], shown: list[Any]) -> bool:
    """Whether no mask can have moved: no item has gone, and at most one with a mask changed."""
    pairs = zip(edited, shown, strict=False)
    changed = sum(1 for new, old in pairs if _masks_in(new) and differ(new, old))
    return len(edited) >= len(shown) and changed <= 1


def _masks_in(value: object) -> int:
    """Count the masks. Part of one counts too, since a careless edit may leave that."""
    return json.dumps(value, ensure_ascii=False).count(MASK[:2])
