"""Inserting unique jobs. A duplicate is found by reading, never by letting a statement fail."""

from collections.abc import Sequence
from itertools import compress, repeat
from operator import eq, ne
from typing import Any, NamedTuple

from pgqueue.drivers.session import Session, to_json
from pgqueue.model.options import Spec, Unique
from pgqueue.model.records import Enqueued
from pgqueue.model.states import JobState
from pgqueue.store.encryption.digests import secret_of


class Holder(NamedTuple):
    """The last job to take a key."""

    key: str
    id: int
    until: str
    in_window: bool
    unstarted: bool | None  # None once it is final
    final_state: str | None  # None while it is not final, and once it is pruned

    def still_holds(self) -> bool:
        if self.unstarted is not None:
            return self.until != "started" or self.unstarted or self.in_window
        if self.until == "deleted":
            return self.final_state is not None
        return self.in_window and self.final_state in (JobState.COMPLETED, None)


def insert_unique(session: Session, specs: Sequence[Spec], args: Sequence[str]) -> list[Enqueued]:
    return _UniqueInsert(session, specs, args).insert()


def with_keys_locked(session: Session, ids: Sequence[int]) -> list[int]:
    """Lock the unique keys of these final jobs, and leave out a job whose key a producer has.

    Such a job must not be removed yet: a key with a period would outlive it, and would then be
    taken for the key of a completed job.
    """
    return session.column("with_keys_locked", ids=ids)


def _timing(spec: Spec) -> dict[str, Any]:
    """What a duplicate replaces besides the args. The old expiry might come before the new time."""
    fields = ("delay", "run_at", "expires_at", "expires_after")
    return {field: getattr(spec, field) for field in fields}


def _hidden(session: Session, digests: list[str | None]) -> list[str | None]:
    """The keys to take under encryption. A plain digest stays in use while its job holds it."""
    secret = secret_of(session)
    assert secret is not None
    if secret.plain_keys_unseen:  # only the index can find those, and only by the same digest
        return digests
    held: set[str] = set()
    wanted = list(filter(None, digests)) if secret.plain_keys_left else []
    # The locks keep reencrypt from replacing one meanwhile.
    if wanted and (plain := session.column("lock_plain_keys_and_wait", keys=wanted)):
        holders = (Holder(*row) for row in session.run("key_holders", keys=plain, keyed=True))
        held = {holder.key for holder in holders if holder.still_holds()}
        session.run("drop_keys", keys=[key for key in plain if key not in held])
    return [key if key is None or key in held else secret.hide(key) for key in digests]


class _UniqueInsert:
    """The jobs of one enqueue, as parallel lists, since an object for each would be much slower."""

    def __init__(self, session: Session, specs: Sequence[Spec], args: Sequence[str]) -> None:
        self.session, self.specs, self.args = session, list(specs), list(args)
        self.keys = [
            spec.unique.digest(spec.kind, spec.queue, text) if spec.unique else None
            for spec, text in zip(specs, args, strict=True)
        ]
        #: Without keys, a call takes and sees no unique key once the secret exists.
        self.keyed = bool(session.keys)
        if self.keyed:
            self.keys = _hidden(session, self.keys)
        self.ids = session.reserve_ids(len(specs))
        #: The position of the first job with each key, which stands for the others.
        self.first: dict[str, int] = {}
        for n, key in enumerate(self.keys):
            if key and (first := self.first.setdefault(key, n)) != n:
                later = specs[n]
                if later.unique and later.unique.replace:
                    self.specs[first] = self.specs[first]._replace(
                        **_timing(later), unique=later.unique
                    )
                    self.args[first] = args[n]

    def insert(self) -> list[Enqueued]:
        ids = self.ids
        holders = {key: ids[self.first[key]] for key in sorted(self.first)}
        holders |= self._acquire(holders)
        results = [holders[key] if key else id for key, id in zip(self.keys, ids, strict=True)]
        new = list(map(eq, results, ids))
        if any(new):
            self.session.insert_jobs(
                list(compress(self.specs, new)),
                list(compress(self.args, new)),
                None,
                list(compress(ids, new)),
                list(compress(self.keys, new)),
            )
        pairs = zip(results, map(ne, results, ids), strict=True)
        return list(map(tuple.__new__, repeat(Enqueued), pairs))

    def _acquire(self, wanted: dict[str, int]) -> dict[str, int]:
        """Take every key that is free, and return the jobs that hold the others."""
        duplicates: dict[str, int] = {}
        # Go round again for a key whose holder started, ended or was replaced meanwhile.
        while wanted and (wanted := self._take_new(wanted)):
            rows = self.session.run("key_holders", keys=list(wanted), keyed=self.keyed)
            if not rows and not self.keyed:
                secret_of(self.session)  # raises, if that is why
            holders = sorted(Holder(*row) for row in rows)
            taken = self._take_over({h.key: h.id for h in holders if not h.still_holds()})
            duplicates |= self._join([holder for holder in holders if holder.still_holds()])
            wanted = {
                key: id for key, id in wanted.items() if key not in duplicates and id not in taken
            }
        return duplicates

    def _take_new(self, wanted: dict[str, int]) -> dict[str, int]:
        """Insert the keys that have no row, and return the rest."""
        key, id = next(iter(wanted.items()))
        session, usual = self.session, self._unique(key)
        terms = {"until": usual.held_until, "period": usual.period_micros, "basis": usual.basis}
        terms["keyed"] = self.keyed
        # A lone key needs no lock, unless the call goes on to write its holder's row.
        if len(self.first) == 1 and not usual.replace:
            taken = set(session.column("insert_key", key=key, id=id, **terms))
        else:
            taken = set(session.column("insert_or_lock_keys", ids=to_json(wanted), **terms))
        # One statement keeps the keys in order. Those held on other terms are corrected afterwards.
        if any(spec.unique is not usual for spec in self.specs):
            others = (
                key for key, id in wanted.items() if id in taken and self._unique(key) != usual
            )
            self._take_over({key: wanted[key] for key in others})
        if len(taken) == len(wanted):
            return {}
        return {key: id for key, id in wanted.items() if id not in taken}

    def _take_over(self, old_ids: dict[str, int]) -> set[int]:
        rows = [
            {
                "stale": key,
                "old_id": old_id,
                "new_id": self.ids[self.first[key]],
                "new_until": (unique := self._unique(key)).held_until,
                "period": unique.period_micros,
                "new_basis": unique.basis,
            }
            for key, old_id in old_ids.items()
        ]
        return {id for (id,) in self.session.run_rows("take_over_keys", rows)}

    def _join(self, holders: list[Holder]) -> dict[str, int]:
        """Resolve each duplicate to the job that holds its key, and return those ids by key.

        A holder that has not started may be given the new args, or be locked so that it sees this
        transaction's data. One that starts meanwhile is left out, and its key is tried again.
        """
        session, to_hold, to_replace = self.session, [], {}
        for key, id, *_ in sorted((h for h in holders if h.unstarted), key=lambda h: h.id):
            spec, args = self.specs[self.first[key]], self.args[self.first[key]]
            if self._unique(key).replace:
                timing = {f"new_{field}": value for field, value in _timing(spec).items()}
                to_replace[id] = {"job_id": id, "kind": spec.kind, "new_args": args, **timing}
            elif self._unique(key).until == "started":
                to_hold.append(id)
        missed = {*to_hold, *to_replace}
        if missed:
            missed -= {
                id for (id,) in session.run_rows("replace_duplicates", [*to_replace.values()])
            }
            missed -= set(
                session.column("lock_unstarted_duplicates", ids=to_hold) if to_hold else ()
            )
            session.announce()  # a worker may have skipped the locked row
        return {holder.key: holder.id for holder in holders if holder.id not in missed}

    def _unique(self, key: str) -> Unique:
        unique = self.specs[self.first[key]].unique
        assert unique is not None
        return unique
