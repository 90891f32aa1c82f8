"""The jobs that report failures to ``on_failure``.

Any process may end a job, so workers store which kinds have a hook. A hook's job has a copy of the
failed job's args, tags and meta, and a row in ``failure`` with the rest of what a retry would
change. The failed job is kept for the hook, so its errors, logs and steps need no copy.
"""

from collections.abc import Iterable, Mapping, Sequence

from pgqueue.drivers.session import Mode, Session
from pgqueue.model.options import DEFAULT_ATTEMPTS, HOOK_SUFFIX
from pgqueue.store import Store

#: Stands for every kind that no worker has declared by name.
FALLBACK = ""


def declare(store: Store, hooked: Mapping[str, bool]) -> None:
    """Store whether each kind has a hook. Most workers find nothing to change, and only read."""
    with store.session(Mode.READ) as session:
        stored = _declared(session, hooked)
    usual = hooked.get(FALLBACK, stored.get(FALLBACK, False))
    changes = [
        {"kind": kind, "hooked": has_hook}
        for kind, has_hook in sorted(hooked.items())  # so that two workers cannot deadlock
        if has_hook != stored.get(kind, kind != FALLBACK and usual)
    ]
    if changes:
        with store.session(Mode.WRITE) as session:
            session.run_rows("declare_hooks", changes)


def enqueue_hooks(session: Session, failed: Mapping[int, str]) -> None:
    """These jobs, each given with its kind, have just been moved to the history."""
    if not (kinds := {kind for kind in failed.values() if not kind.endswith(HOOK_SUFFIX)}):
        return
    stored = _declared(session, kinds)
    hooked = {kind for kind in kinds if stored.get(kind, stored.get(FALLBACK))}
    if ids := [id for id, kind in failed.items() if kind in hooked]:
        pairs = zip(session.reserve_ids(len(ids)), ids, strict=True)
        rows = [{"hook": hook, "failed": id} for hook, id in pairs]
        session.run_rows("record_failures", rows)
        session.announce_rows(
            session.run_rows(
                "insert_hooks", rows, suffix=HOOK_SUFFIX, max_attempts=DEFAULT_ATTEMPTS
            )
        )


def hooks_among(store: Store, ids: Sequence[int]) -> list[int]:
    """Those that are the jobs of hooks, and have neither completed nor been cancelled."""
    return store.column(Mode.READ, "hooks_among", ids=ids)


def unfinished_hooks(session: Session, ids: Sequence[int]) -> dict[int, int]:
    """Those of these jobs that such a hook still needs, each with that hook."""
    return dict(session.run("with_unfinished_hooks", ids=ids)) if ids else {}


def _declared(session: Session, kinds: Iterable[str]) -> dict[str, bool]:
    return dict(session.run("hooked_kinds", kinds=[*kinds, FALLBACK]))
