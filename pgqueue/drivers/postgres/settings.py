"""The server settings under which pgqueue's statements run."""

from collections.abc import Mapping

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


def settings(plans: Mapping[str, str], timeout: float, scope: str) -> str:
    """SET statements. The timeouts also free the locks of a worker that has stalled."""
    limit = str(min(round(timeout * 1000), 2**31 - 1))
    values = {
        "statement_timeout": limit,
        "idle_in_transaction_session_timeout": limit,
        "client_encoding": "utf8",
        "jit": "off",
    }
    return "; ".join(f"SET {scope} {name} = {value}" for name, value in {**values, **plans}.items())
