"""A worker's map of the queues and kinds that have available jobs.

A *survey* finds them with one index probe each, and reads a page of each track's lanes. On a
healthy table that is cheap. With very many queues or lanes, or under a held snapshot that keeps
dead index entries, it is not. Then surveys get a small share of the time, and claims go on from
the positions that are remembered, and from notices.
"""

import math
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from pgqueue.model.work import START, LaneKey, Notice, Page, Position, SurveyedKind
from pgqueue.store import Store
from pgqueue.store.jobs import claim
from pgqueue.worker.claiming.bindings import Bindings
from pgqueue.worker.claiming.lanes import BOTTOM, TOP, Key, Lane, Track
from pgqueue.worker.settings import Settings

#: Seconds. A survey that takes less is like one more claim, and is not worth saving.
CHEAP = 0.002
#: Seconds. A survey that takes longer than this for each lane is walking dead index entries.
COST_PER_LANE = 0.000_1
#: A mixed track steps over the jobs of other kinds one by one, so they must be fewer than this.
FEW_OTHERS = 100
#: Microseconds to look back, for transactions that commit out of order.
TRAIL = 200_000
#: Lanes that were emptied last, or were added to last, which are tried while a survey must wait.
RECENT = 64


class Backlog:
    def __init__(
        self,
        store: Store,
        bindings: Bindings,
        settings: Settings,
        database_now: Callable[[], int],
        served: Iterable[str],
    ) -> None:
        """The queues that have been ``served`` before go behind the others, in that order."""
        self._store, self._bindings, self._queues = store, bindings, settings.queues
        self._tunings, self._monotonic = settings.tunings, settings.tunings.monotonic
        self._database_now = database_now
        #: Each queue's tracks by kind, the mixed one under None. The queue served last is last.
        self.tracks = OrderedDict[str, dict[str | None, Track]]((queue, {}) for queue in served)
        #: The kinds in the mixed tracks.
        self.mixed_kinds: set[str] = set()
        #: The queues that may have lost lanes, until it is checked whether they are empty.
        self.shrunk: set[str] = set()
        self._emptied: deque[Lane] = deque(maxlen=RECENT)
        #: The ranges of queue names that this pass has yet to survey, and the queues it has found.
        self._spans: dict[str, str] = {}
        self._seen: set[str] = set()
        self._first_pass = True
        self._cost = self._rested_at = 0.0
        #: Whether the last survey met few dead index entries, and whether it has led to a claim.
        self._healthy, self._used = True, False
        #: Whether there are more queues or lanes than one survey reads.
        self._paged = False

    @property
    def next_survey(self) -> float:
        """When, by the monotonic clock, to go on with a survey that takes several pages."""
        return self._rested_at if self._paged else math.inf

    def tracks_with_jobs(self, queue: str | None = None) -> Iterator[Track]:
        """Those of one queue, or of all. The jobs may be held back."""
        queues = self.tracks.values() if queue is None else [self.tracks.get(queue, {})]
        return (t for tracks in queues for t in tracks.values() if t.may_have_jobs or t.aside)

    def looks(self, *, skip_survey: bool, busy: bool) -> Iterator[None]:
        """Look ever harder. The caller tries to claim after each look, and stops once it has."""
        cheap = self._cost < CHEAP
        due = self._monotonic() >= self._rested_at or (cheap and not busy)
        if surveyed := due and not skip_survey:
            self._survey()
        yield
        while self._first_pass or (not surveyed and (cheap or (self._used and self._healthy))):
            surveyed = True
            self._survey()
            yield
        if self._paged or not surveyed:
            self._try_emptied_lanes()
            if not surveyed:
                self._try_newest_lanes()
            yield

    def hear(self, notice: Notice) -> None:
        if notice.lane is None:
            return
        queue, priority, group, kind = notice.lane
        if queue not in self._queues or not self._is_open(queue, kind):
            return
        tracks = self.tracks.setdefault(queue, {})
        self._seen.add(queue)
        ordinary = self._bindings.is_ordinary(kind)
        if not ordinary and kind in self.mixed_kinds:  # it has turned slow
            self.mixed_kinds.remove(kind)
            self.survey_soon()
        mixes = ordinary and kind not in tracks and (None in tracks or not tracks)
        if (key := None if mixes else kind) not in tracks:
            tracks[key] = self._new_track(queue, key)
            tracks[key].learn(BOTTOM, TOP, [])  # the next survey finds its other lanes
        if key is None:
            self.mixed_kinds.add(kind)
        tracks[key].add((priority, group), (notice.since - TRAIL, 0))

    def survey_soon(self) -> None:
        self._rested_at = 0.0

    def served(self, queue: str) -> None:
        self.tracks.move_to_end(queue)
        self._used = True

    def empty(self, lane: Lane) -> None:
        lane.track.remove(lane.key)
        self._emptied.append(lane)
        self.shrunk.add(lane.queue)

    def peek(self, depths: dict[Lane, int]) -> dict[Lane, list[Position]]:
        """Where the first so many jobs of each lane are."""
        lanes, takes = list(depths), list(map(Lane.take, depths, depths.values()))
        found: dict[Lane, list[Position]] = {lane: [] for lane in lanes}
        for run_at, id, index in sorted(claim.peek(self._store, takes, self.mixed_kinds)):
            found[lanes[index]].append((run_at, id))
        for lane, positions in found.items():
            if positions:
                lane.position = positions[0]
            else:
                self.empty(lane)
        return found

    def _survey(self) -> None:
        began = self._monotonic()
        if not self._spans:
            self._spans, self._seen = self._queues.spans(), set()
        found: dict[str, dict[str, SurveyedKind]] = defaultdict(dict)
        rows = claim.survey(
            self._store, self._spans, self.mixed_kinds, self._tunings.survey_page, FEW_OTHERS
        )
        for row in rows:
            found[row.queue][row.kind] = row
        pairs = {(row.span, row.queue) for row in rows}
        for span, queue in pairs:
            self._spans[span] = min(self._spans[span], queue)
        tracks = [
            t for queue in found if queue in self._queues for t in self._arrange(found[queue])
        ]
        self._seen.update(found)
        self.shrunk.update(found)
        self._paged = len(pairs) >= self._tunings.survey_page or (
            self._paged and len(self._seen) > len(found)
        )
        if len(pairs) < self._tunings.survey_page:
            self._spans, self._first_pass = {}, False
            for queue in self.tracks.keys() - self._seen:
                del self.tracks[queue]
                self.shrunk.add(queue)
        ends, lanes = self._read({track: track.reread_from for track in tracks}, len(tracks))
        for track, end in ends.items():  # each survey reads a page further, and then goes round
            start, track.reread_from = track.reread_from, track.read_below(end)
            self._paged |= (start, track.reread_from) != (TOP, TOP)
        self._try_newest_lanes()

        ended = self._monotonic()
        # One slow reading may be a busy interpreter, so the estimate rises by steps.
        self._cost = min(ended - began, 4 * self._cost + CHEAP / 2)
        self._healthy = self._cost < CHEAP + COST_PER_LANE * (lanes + len(rows))
        self._rested_at, self._used = ended + self._tunings.survey_rest * self._cost, False

    def _arrange(self, found: Mapping[str, SurveyedKind]) -> Collection[Track]:
        """Give a queue its tracks: a mixed one if that pays, and one for each other open kind."""
        queue = next(iter(found.values())).queue
        open_kinds = [kind for kind in found if self._is_open(queue, kind)]
        mixed = set(filter(self._bindings.is_ordinary, open_kinds))
        if sum(row.jobs for kind, row in found.items() if kind not in mixed) >= FEW_OTHERS:
            mixed = set()
        kinds_of: dict[str | None, list[str]] = defaultdict(list)
        for kind in open_kinds:
            kinds_of[None if kind in mixed else kind].append(kind)
            if not self._bindings.is_ordinary(kind):
                self.mixed_kinds.discard(kind)
        self.mixed_kinds |= mixed
        old, tracks = self.tracks.get(queue, {}), {}
        for key, kinds in kinds_of.items():
            tracks[key] = track = old.get(key) or self._new_track(queue, key)
            if (top := max(found[kind].priority for kind in kinds)) != track.top_priority:
                track.top_priority, track.reread_from = top, TOP
        goes_first = self._first_pass and queue not in self.tracks
        self.tracks[queue] = tracks
        if not tracks:
            del self.tracks[queue]
        elif goes_first:
            self.tracks.move_to_end(queue, last=False)
        return tracks.values()

    def _is_open(self, queue: str, kind: str) -> bool:
        bindings, now = self._bindings, self._database_now()
        return bindings.handles(kind) and bindings.held_until(queue, kind, None) <= now

    def _new_track(self, queue: str, kind: str | None) -> Track:
        binding = self._bindings.bind(queue, kind) if kind else None
        return Track(
            queue, binding, self._bindings.scopes(queue, kind), self._read_page, self._tunings
        )

    def _read_page(self, track: Track, below: Key) -> None:
        self.shrunk.add(track.queue)
        self._read({track: below}, len(self.tracks.get(track.queue, ())))

    def _read(self, below: Mapping[Track, Key], sharing: int) -> tuple[dict[Track, Key], int]:
        """So many tracks share a page. Returns where each ends, and how many lanes it has read."""
        size = max(self._tunings.survey_page // (sharing or 1), self._tunings.smallest_page)
        pages = [Page(track.queue, track.kind, *key) for track, key in below.items()]
        few = max((track.count_to for track in below), default=0)
        found, ends = claim.lanes(self._store, pages, self.mixed_kinds, size, few), {}
        for track, heads in zip(below, found, strict=True):
            ends[track] = min(head.key for head in heads) if len(heads) == size else BOTTOM
            track.learn(ends[track], below[track], [head for head in heads if head.size], few)
        return ends, sum(map(len, found))

    def _try_emptied_lanes(self) -> None:
        """A lane that has just had jobs is the best guess at where the next ones are."""
        recently = (self._database_now() - TRAIL, 0)
        for lane in list(self._emptied):
            lane.track.add(lane.key, min(lane.position, recently))
        self._emptied.clear()

    def _try_newest_lanes(self) -> None:
        """When a survey reads only some lanes, the latest jobs need not wait for theirs."""
        newest = claim.newest_lanes(self._store, RECENT) if self._paged else ()
        for queue, priority, group, kind, since in newest:
            # A lane that is new here may have earlier jobs than these, which must go first.
            known = any((priority, group) in track for track in self.tracks.get(queue, {}).values())
            lane = LaneKey(queue, priority, group, kind)
            self.hear(Notice(lane, since if known else START[0], queue))
