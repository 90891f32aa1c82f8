"""One search for an id, a tag or any value, which can be taken a step at a time."""

import time
from contextlib import suppress
from typing import Unpack

from pgqueue.client.reading import Reading, page_size, size_limit
from pgqueue.model import checks
from pgqueue.model.checks import Duration
from pgqueue.model.errors import InvalidInput
from pgqueue.model.filters import Filters, parse_filters
from pgqueue.model.records import SearchPage
from pgqueue.store.reading import read, search


class Searching(Reading):
    def search(
        self,
        text: str,
        /,
        *,
        limit: int = 100,
        before_id: int | None = None,
        timeout: Duration = 1,
        max_bytes: int | None = None,
        conn: object = None,
        **filters: Unpack[Filters],
    ) -> SearchPage:
        """Look for about ``timeout`` seconds for the jobs that ``search=text`` matches.

        If ``text`` is a job's id, that job leads the first page. The result says how far back it
        has looked: give its ``before_id`` to go on.
        """
        deadline = time.monotonic() + checks.seconds(timeout, "timeout")
        if filters.get("search") is not None:
            raise InvalidInput("search takes its text first: drop search=")
        text = text.strip() if isinstance(text, str) else text
        selection, store = parse_filters({**filters, "search": text or ""}), self._on(conn)
        limit, size = page_size(limit), size_limit(max_bytes)
        before = None if before_id is None else checks.identifier(before_id, "before_id")

        ids: list[int] = []
        if (named := _as_id(text)) and before is None:
            ids += search.find_among(store, parse_filters(filters), [named])
        for stretch in search.scan(store, selection, before):
            found = [id for id in stretch.ids if id != named]
            room = limit - len(ids)
            ids += found[:room]
            if len(ids) == limit or time.monotonic() >= deadline:
                jobs, back_to = read.records(store, ids, size), checks.to_datetime(stretch.back_to)
                if len(found) > room:
                    return SearchPage(
                        jobs, found[room] + 1, jobs[-1].created_at if jobs else back_to
                    )
                return SearchPage(jobs, stretch.down_to, back_to)
        return SearchPage(read.records(store, ids, size), None, None)


def _as_id(text: str) -> int | None:
    with suppress(InvalidInput):
        return checks.identifier(text.removeprefix("#"))
    return None
