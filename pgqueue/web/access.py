"""Who a visitor is, and what they may do."""

import logging
from collections.abc import Iterable

import attrs
from werkzeug import Request

from pgqueue import Error, InvalidInput
from pgqueue.client.actions import PERMISSIONS

logger = logging.getLogger("pgqueue")


class NotPermitted(Error):
    """The visitor may see the dashboard, but not take this action."""


def _actions(given: str | Iterable[str]) -> frozenset[str]:
    actions = frozenset([given] if isinstance(given, str) else given)
    for unknown in actions - PERMISSIONS:
        raise InvalidInput(f"there is no action {unknown!r}: use {', '.join(sorted(PERMISSIONS))}")
    return actions


@attrs.frozen
class Access:
    """What ``authorize`` returns to let someone in by name, or for some actions only.

    :param name: is recorded with each of their actions.
    :param actions: any of ``retry``, ``cancel``, ``delete``, ``pause``, ``resume``, ``fire``,
        ``limit``, ``edit``, ``schedule``, ``signal`` (which covers messages) and ``stop``. By
        default they may take all; with none they may only look.
    """

    name: str | None = attrs.field(default=None, converter=attrs.converters.optional(str))
    actions: frozenset[str] = attrs.field(default=PERMISSIONS, converter=_actions, kw_only=True)


def access_of(verdict: object, request: Request) -> Access | None:
    """What an answer of ``authorize`` grants."""
    if verdict is True:
        return Access(request.remote_user)
    if isinstance(verdict, Access):
        return verdict
    if verdict:
        given = type(verdict).__name__
        logger.warning("authorize returned a %s: only True or an Access lets a request in", given)
    return None
