"""The server settings under which pgqueue's statements run."""

from collections.abc import Mapping

from psycopg.sql import quote

from pgqueue.drivers.session import Mode

BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"

# A queue's statistics are always stale, and its statements have one good plan each.
PINNED_PLANS = {
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_sort": "off",
    "enable_material": "off",
    "plan_cache_mode": "force_generic_plan",
}
FREE_PLANS = {**dict.fromkeys(PINNED_PLANS, "on"), "plan_cache_mode": "auto"}


def begin(mode: Mode, timeout: float, given: Mapping[str, str] | None = None) -> str:
    """Statements that begin a transaction with pgqueue's settings, and with any that are given."""
    plans = FREE_PLANS if mode is Mode.REPORT else PINNED_PLANS
    return f"{BEGIN}; {_settings(given or {}, plans, timeout, 'LOCAL')}"


def for_session(timeout: float, given: Mapping[str, str]) -> str:
    """Statements that make the same settings last, on a connection that is ours alone."""
    isolation = "SET default_transaction_isolation = 'read committed'"
    return f"{_settings(given, PINNED_PLANS, timeout, 'SESSION')}; {isolation}"


def _settings(
    given: Mapping[str, str], plans: Mapping[str, str], timeout: float, scope: str
) -> str:
    # The timeouts also free the locks of a worker that has stalled.
    limit = str(min(round(timeout * 1000), 2**31 - 1))
    ours = {
        "statement_timeout": limit,
        "idle_in_transaction_session_timeout": limit,
        "client_encoding": "utf8",
        "jit": "off",
        **plans,
    }
    commands = (f"SET {scope} {name} = {value}" for name, value in ours.items())
    return "; ".join([*set_all(given, scope), *commands])


def set_all(given: Mapping[str, str], scope: str) -> list[str]:
    return [
        f"SELECT set_config({quote(name)}, {quote(value)}, {scope == 'LOCAL'})"
        for name, value in given.items()
    ]
