"""What a NOTIFY says: "SINCE LANE", "queue NAME", "rules QUEUE", "busy WORKER" or "inbox".

Anything else means "look everywhere". A "+" in front says that other notices were left out.
"""

import json
from collections.abc import Mapping
from functools import lru_cache

from pgqueue.drivers.session import to_json
from pgqueue.model import checks
from pgqueue.model.work import START, LaneKey, Notice

#: Beyond so many lanes, it is cheaper for a worker to look through their queues.
ANNOUNCED_LANES = 8
#: Bounds the caches, which save a busy producer or worker most of the cost of a notice.
LANES_REMEMBERED = 256


def channel(schema: str) -> str:
    """The name to LISTEN to, quoted."""
    return f'"""{schema}"".jobs"'


def encode(lanes: Mapping[LaneKey, int] | None) -> list[dict[str, str | None]]:
    """The arguments of the SQL function ``announce``, for each notice."""
    if lanes is None:
        return [{"queue": None}]
    if len(lanes) > ANNOUNCED_LANES:
        return [{"queue": queue} for queue in {key.queue for key in lanes}]
    return [
        {"queue": key.queue, "lane": f"{since} {encode_lane(key)}"} for key, since in lanes.items()
    ]


def encode_news(notice: Notice) -> dict[str, str | None]:
    """Notices for one queue are merged. These have no valid name, so they merge with no job's."""
    if notice.inbox:
        return {"queue": " ", "lane": "inbox"}
    return {"queue": " rules", "lane": f"rules {notice.queue}"}


@lru_cache(LANES_REMEMBERED)
def encode_lane(key: tuple[str, int, str, str]) -> str:
    return to_json(key)


def decode(payload: bytes) -> Notice:
    if not payload.startswith(b"+"):
        return _decode(payload)
    notice = _decode(payload[1:])
    # Those that were left out may be about the rules of other queues.
    return Notice() if notice.rules else notice._replace(incomplete=True)


def _decode(payload: bytes) -> Notice:
    if payload == b"inbox":
        return Notice(inbox=True)
    head, _, rest = payload.partition(b" ")
    try:
        if head in (b"queue", b"rules"):
            return Notice(queue=checks.name(rest.decode(), "queue"), rules=head == b"rules")
        if head == b"busy":
            return Notice(busy=int(rest))
        key = _decode_lane(rest)
        return Notice(key, checks.integer(int(head), "since", START[0], -START[0]), key.queue)
    except (ValueError, TypeError, RecursionError):  # anyone may notify the channel
        return Notice()


@lru_cache(LANES_REMEMBERED)
def _decode_lane(text: bytes) -> LaneKey:
    queue, priority, group, kind = json.loads(text)
    return LaneKey(
        checks.name(queue, "queue"),
        checks.integer(priority, "priority", -checks.MAX_INT),
        group if group == "" else checks.name(group, "group"),
        checks.name(kind, "kind"),
    )
