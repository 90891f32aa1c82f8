"""The plan and the lane map, with no database and no clock."""

from collections import Counter
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from pgqueue.model.rules import Scope
from pgqueue.model.work import LaneHead
from pgqueue.runtime.routes import Chunking
from pgqueue.runtime.run import Pace
from pgqueue.worker.claiming.lanes import BOTTOM, MANY, Lane, Track
from pgqueue.worker.claiming.plan import Demand, Level, Offer, Room, plan
from pgqueue.worker.tunings import Tunings

LIMIT = Scope("kind", "limited")


def lane(group, size=MANY, *, slow=False, chunk=0):
    route = SimpleNamespace(chunking=chunk and Chunking(chunk, 0), at_most_once=False)
    binding = SimpleNamespace(kind="k", route=route, pace=Pace(seconds=slow))
    return Lane(Track("q", binding, (), None, Tunings()), (0, group), (0, 0), size)


def order(offers, tasks, free=0, room=Room(), **demand):  # noqa: B008
    return "".join(each.group for each in plan(offers, Demand(tasks, free, **demand), room).order)


def queue(*levels, name="q", **fields):
    return Offer(name, [Level(list(turns)) for turns in levels], **fields)


def test_groups_take_turns_and_a_lower_priority_gets_what_is_left():
    offer = queue([lane("a", 3), lane("b", 1), lane("c", 2)], [lane("d")])
    assert order([offer], 8) == "abcacadd"


def test_nothing_goes_past_lanes_that_were_not_read():
    cut = Offer("q", [Level([lane("a"), lane("b")], rounds=2)], whole=False)
    assert order([cut, queue([lane("z")], name="later")], 9) == "abab"


def test_queues_share_by_weight_within_their_caps():
    light, heavy = queue([lane("l")], weight=1), queue([lane("h")], name="heavy", weight=3)
    assert Counter(order([light, heavy], 40)) == {"l": 10, "h": 30}
    assert Counter(order([light, heavy], 40, caps={"heavy": 2})) == {"l": 38, "h": 2}


def test_a_slow_job_keeps_its_place_until_a_thread_is_free():
    quick, slow = lane("q"), lane("s", slow=True)
    offer = queue([[quick, slow, quick, slow, quick]])
    assert order([offer], 5, free=2) == "qsq"
    assert plan([offer], Demand(5, 2), Room()).waits_for_a_thread


def test_a_chunk_takes_what_it_lacks_as_far_as_the_limit_allows():
    chunked = lane("a", chunk=10)
    demand = Demand(2, 2, gathered={("q", "k"): 4})
    assert plan([queue([chunked])], demand, Room()).jobs == {chunked: 16}
    room = Room({chunked: [LIMIT]}, {LIMIT: 7})
    assert plan([queue([chunked])], demand, room).jobs == {chunked: 7}


@given(
    st.lists(st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1, max_size=6)),
    st.integers(1, 40),
    st.integers(0, 9),
)
def test_a_plan_keeps_to_demand_room_priorities_and_turns(shape, tasks, left):
    levels = [[lane(str(n), size) for n, (size, _) in enumerate(level)] for level in shape]
    flags = [limited for level in shape for _, limited in level]
    every = [each for level in levels for each in level]
    limited = {each: [LIMIT] for each, flag in zip(every, flags, strict=True) if flag}
    chosen = plan([queue(*levels)], Demand(tasks, 0), Room(limited, {LIMIT: left}))

    jobs = Counter(chosen.order)
    assert jobs == chosen.jobs and jobs.total() <= tasks
    assert sum(jobs[each] for each in limited) <= left
    assert all(jobs[each] <= each.size for each in every)
    assert bool(jobs) == any(left or each not in limited for each in every)
    for n, level in enumerate(levels):
        wanting = [each for each in level if each not in limited and jobs[each] < each.size]
        for each in wanting:
            assert max(jobs[other] for other in level) <= jobs[each] + 1
            assert not any(jobs[other] for lower in levels[n + 1 :] for other in lower)


keys = st.tuples(st.integers(0, 2), st.sampled_from(["", *"abcdefg"]))


@given(
    st.sets(keys), st.lists(st.dictionaries(st.integers(0, 2), st.sampled_from("adg"))), st.data()
)
def test_a_track_goes_round_its_lanes_whatever_it_has_read_or_forgotten(stored, cursors, data):
    def read_page(track, below):
        page = sorted((key for key in stored if key < below), reverse=True)[:3]
        heads = [LaneHead(key, (0, 0), 1) for key in page]
        track.learn(page[-1] if len(page) == 3 else BOTTOM, below, heads)

    tunings = Tunings(most_ready=data.draw(st.sampled_from([4, 20_000])))
    track = Track("q", None, (), read_page, tunings)
    for last in cursors:
        expected = sorted(stored, key=lambda k: (k[0], k[1] < last.get(k[0], ""), k))[::-1]
        assert [each.key for each in track.in_turn(last)] == expected
        if expected:
            stored.remove(expected[0])
            track.remove(expected[0])
