"""Wake-ups by LISTEN and NOTIFY."""

import json
import time
from collections.abc import Callable
from functools import lru_cache

import psycopg
from psycopg.sql import Identifier

from pgqueue.drivers.postgres.connection import Connection
from pgqueue.drivers.postgres.errors import translate
from pgqueue.drivers.session import to_json
from pgqueue.model import checks
from pgqueue.model.work import START, LaneKey, Notice

BURST = 20
PER_SECOND = 200
LANES_REMEMBERED = 256


class Throttle:
    """A notifying commit takes a cluster-wide lock, so a busy producer announces only some jobs.

    A lone job is always announced. Workers keep looking for a while after each notice.
    """

    def __init__(self) -> None:
        self._due: dict[str, float] = {}

    def allows(self, queue: str) -> bool:
        now = time.monotonic()
        due = max(self._due.get(queue, now), now)
        if due - now > BURST / PER_SECOND:
            return False
        if len(self._due) > 10_000:
            self._due.clear()
        self._due[queue] = due + 1 / PER_SECOND
        return True


@lru_cache(LANES_REMEMBERED)
def encode_lane(key: tuple[str, int, str, str]) -> str:
    """A payload is a time, a space and this. Any other means "look everywhere"."""
    return to_json(key)


def _decode(payload: bytes) -> Notice:
    since, _, lane = payload.partition(b" ")
    try:
        key = _decode_lane(lane)
        return Notice(key, checks.integer(int(since), "since", START[0], -START[0]), key.queue)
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


class PostgresListener:
    def __init__(self, connect: Callable[[], Connection], schema: str) -> None:
        self._connect, self._channel = connect, Identifier(f'"{schema}".jobs').as_string()
        self._conn: Connection | None = None
        self._pooled = False

    def wait(self, timeout: float) -> list[Notice]:
        if self._pooled:
            time.sleep(timeout)
            return []
        try:
            if self._conn is None:
                self._listen()
                return [Notice()]  # for what came while nobody listened
            self._conn.ping_if_idle()
            return list(map(_decode, self._conn.notices(timeout)))
        except psycopg.Error as error:
            self.close()
            raise translate(error) from None

    def _listen(self) -> None:
        self._conn = self._connect()
        if self._conn.direct:
            self._conn.fetch(f"LISTEN {self._channel}")
        else:  # a pooler would hand this subscription to other clients
            self._pooled = True
            self.close()

    def close(self) -> None:
        if self._conn is not None:
            self._conn.close()
            self._conn = None
