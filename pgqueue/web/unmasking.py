"""Lets people edit values in which secrets are masked, and never stores a mask."""

import json
from collections.abc import Iterable
from typing import Any

from pgqueue import InvalidInput
from pgqueue.web.masking import MASK, masked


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
    """An edit must be no way to read a secret, as it would be after renaming a header."""
    if _masks_in(masked(new, secrets)) < _masks_in(edited):
        raise InvalidInput("that change would reveal a masked value: type the whole value anew")


def differ(first: object, second: object) -> bool:
    """To Python, 1 and true are equal."""
    return json.dumps(first) != json.dumps(second)


def _keep_their_places(edited: list[Any], shown: list[Any]) -> bool:
    """If items have gone, or several with masks have changed, the masks may have moved."""
    pairs = zip(edited, shown, strict=False)
    changed = sum(1 for new, old in pairs if _masks_in(new) and differ(new, old))
    return len(edited) >= len(shown) and changed <= 1


def _masks_in(value: object) -> int:
    """Part of a mask counts too, since a slip of the hand may leave one."""
    return json.dumps(value, ensure_ascii=False).count(MASK[:2])
