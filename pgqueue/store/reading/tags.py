"""An index of tags, since SQLite has none for the items of an array.

A trigger would slow every job, tagged or not, so the leader fills it afterwards, in id order. With
one writer, that is the order of the commits. A search reads the jobs above its last id one by one.
"""

from pgqueue.drivers.session import Mode
from pgqueue.store import Store

#: Jobs in one write, for which other writers wait.
BATCH = 2_000


def tidy_tags(store: Store) -> bool:
    """Returns whether there is more to do."""
    return not store.dialect.indexes_json and any([_index_new_jobs(store), _sweep(store)])


def _index_new_jobs(store: Store) -> bool:
    ids = [id for (id,) in store.once(Mode.READ, "tags_to_index", limit=BATCH)]
    if ids:
        store.once(Mode.WRITE, "index_tags", ids=ids)
    return len(ids) == BATCH


def _sweep(store: Store) -> bool:
    rows = store.once(Mode.READ, "indexed_jobs", after_id=store.tags_swept_to, limit=BATCH)
    store.tags_swept_to = rows[-1][0] if len(rows) == BATCH else 0
    if gone := [id for id, has_gone in rows if has_gone]:
        store.once(Mode.WRITE, "unindex_tags", ids=gone)
    return len(gone) > BATCH // 2
