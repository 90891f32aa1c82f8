"""Erases the jobs that match, and everything that they left."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from pgqueue.client.bulk import BATCH, ID_PAGE, pages_of
from pgqueue.model.batches import batches
from pgqueue.model.errors import InvalidInput, WrongState
from pgqueue.model.filters import Selection, parse_filters, strings_in
from pgqueue.store import Store
from pgqueue.store.flow import settle
from pgqueue.store.jobs import copies, erase, purge
from pgqueue.store.reading import search


def purge_matches(store: Store, selection: Selection) -> int:
    for ids in pages_of(store, selection, ID_PAGE):
        _with_ancestors(store, selection, ids)  # so that a refusal leaves everything
    has_messages = selection.tags and purge.has_tagged_messages(store, selection.tags)
    calls = _tagged_calls(store, selection)
    if has_messages:  # a job may take one until it is erased, so the calls are sought again
        purge.erase_sent(store, "messages", selection.tags)
        calls = _tagged_calls(store, selection)
    if selection.tags:
        purge.erase_schedules(store, selection.tags)  # first, or they might add more jobs
    count, check = 0, partial(_check_holders, selection)
    for ids in _batches(store, selection):
        place = settle.inbox_end(store)
        count += erase.erase(store, _with_ancestors(store, selection, ids), check)
        if not store.in_transaction():  # dependants hear of it even if no worker runs
            settle.settle_after(store, ids, place, BATCH)
    if selection.tags:
        copies.erase_calls(store, calls, check)
        purge.erase_sent(store, "signals", selection.tags)
        purge.erase_sent(store, "messages", selection.tags)  # any that a retry has put back
    names = [*selection.tags, selection.group, selection.sequence, *selection.content]
    purge.erase_from_actions(store, strings_in(names))
    return count


def check_purge(filters: Mapping[str, Any]) -> Selection:
    """A filter that a bug has left empty must not widen what is erased."""
    if not filters:
        raise InvalidInput('purge needs a filter, such as tags="customer:42"')
    if "search" in filters:
        raise InvalidInput("purge refuses search, which matches parts of words: use tags or args")
    given = {name: list(value) if _is_several(value) else value for name, value in filters.items()}
    selection = parse_filters(given)
    for name, value in given.items():
        if value in (None, "", [], {}):
            raise InvalidInput(f"purge refuses {name}={value!r}: give it a value, or leave it out")
    return selection


def _tagged_calls(store: Store, selection: Selection) -> list[tuple[int, str]]:
    calls = purge.tagged_calls(store, selection.tags) if selection.tags else []
    for part in batches(calls, ID_PAGE):
        _check_holders(selection, store, {id: f"the call {name!r}" for id, name in part})
    return calls


def _batches(store: Store, selection: Selection) -> Iterator[list[int]]:
    """Large pages are cheaper to find. Each batch is checked again, since jobs may have changed."""
    for page in pages_of(store, selection, ID_PAGE):
        yield from pages_of(store, selection, BATCH, among=page)


def _is_several(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | Mapping | type)


def _with_ancestors(store: Store, selection: Selection, ids: Sequence[int]) -> list[int]:
    """These matches, and the ancestors that match too: they must not outlast their children."""
    parents = {parent: f"job {id}" for id, parent in purge.parents_of(store, ids).items()}
    return sorted({*ids, *_check_holders(selection, store, parents)}) if parents else list(ids)


def _check_holders(selection: Selection, store: Store, holders: Mapping[int, str]) -> set[int]:
    """Refuse if one of these jobs or of their ancestors is unfinished and would not be erased.

    ``holders`` says what each has a copy of. Returns the jobs among them all that match.
    """
    parents: dict[int, int] = {}
    held, generation = dict(holders), list(holders)
    while generation:
        parents |= (found := purge.parents_of(store, generation))
        generation = list(set(found.values()) - held.keys())
        held = {parent: held[child] for child, parent in found.items()} | held
    matches = set(search.find_among(store, selection, list(held)))

    def is_erased(id: int | None) -> bool:
        while id is not None and id not in matches:
            id = parents.get(id)
        return id is not None

    for id in purge.unfinished_among(store, [id for id in held if not is_erased(id)]):
        raise WrongState(
            f"{held[id]} is needed by job {id}, which is unfinished and does not match:"
            " let that job end, or use filters that match it too"
        )
    return matches
