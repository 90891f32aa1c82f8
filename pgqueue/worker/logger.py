"""Keeps the ``pgqueue`` logger from being switched off by accident."""

import logging


def keep_logger_enabled() -> None:
    """Make the logger immune to ``disable_existing_loggers``. A level still silences it.

    That is the default of ``dictConfig`` and ``fileConfig``, and it hits every logger that was
    imported first, so dead jobs would go unreported. Setting ``disabled`` back once would not do:
    a module that a handler imports may configure logging at any time.
    """
    logger = logging.getLogger("pgqueue")
    if not isinstance(logger, _AlwaysEnabled):
        logger.__class__ = type("Logger", (_AlwaysEnabled, type(logger)), {})


class _AlwaysEnabled(logging.Logger):
    @property
    def disabled(self) -> bool:
        return False

    @disabled.setter
    def disabled(self, value: bool) -> None:
        pass
