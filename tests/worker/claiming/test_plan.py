"""The line, the plan and the lane map, with no database and no clock."""

from collections import Counter
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from pgqueue.model.rules import Scope
from pgqueue.model.work import LaneHead
from pgqueue.runtime.routes import Chunking
from pgqueue.runtime.run import Pace
from pgqueue.worker.claiming.lanes import BOTTOM, MANY, TOP, Lane, Track
from pgqueue.worker.claiming.merging import merge_kinds
from pgqueue.worker.claiming.plan import Demand, plan
from pgqueue.worker.claiming.turns import Turns
from pgqueue.worker.settings import Queues
from pgqueue.worker.tunings import Tunings

LIMIT = Scope("kind", "limited")


def lane(group, size=MANY, *, slow=False, chunk=0):
    route = SimpleNamespace(chunking=chunk and Chunking(chunk, 0), at_most_once=False)
    binding = SimpleNamespace(kind="k", route=route, pace=Pace(seconds=slow))
    return Lane(Track("q", binding, (), None, Tunings()), (0, group), (0, 0), size)


def track(*levels, queue="q"):
    """Each level gives the sizes of the groups of a priority, from the highest down."""
    made = Track(queue, None, (), None, Tunings())
    sizes = {(-n, group): size for n, level in enumerate(levels) for group, size in level.items()}
    made.learn(BOTTOM, TOP, [LaneHead(key, (0, 0), size) for key, size in sizes.items()], MANY)
    return made


def line(tracks, tasks, queues=None, *, exact=True, **demand):
    open_tracks = [(each.queue, [each]) for each in tracks]
    demand = Demand(tasks, 0, **demand)
    turns = Turns(exact=exact).line(open_tracks, Queues.parse(queues, None), demand, None)
    return merge_kinds(turns, None)


def groups(lanes):
    return "".join(each.group for each in lanes)


def test_groups_take_turns_and_a_lower_priority_gets_what_is_left():
    assert groups(line([track({"c": 3, "b": 1, "a": 2}, {"d": MANY})], 8)) == "cbacacdd"


def test_a_turn_in_a_large_claim_is_a_few_jobs():
    tracks = [track({"b": MANY, "a": MANY})]
    assert groups(line(tracks, 800)) == "ba" * 400
    assert groups(line(tracks, 800, exact=False)) == "bbbbaaaa" * 100


def test_a_later_queue_is_not_read_while_an_earlier_one_has_jobs():
    unread = Track("later", None, (), None, Tunings())
    assert groups(line([unread, track({"b": MANY, "a": MANY})], 4, ["q", "later"])) == "baba"


def test_nothing_goes_past_jobs_that_were_not_read():
    early, other = lane("e"), [lane(str(n)) for n in range(9)]

    def peek(depths):
        return {each: [(each is not early, n) for n in range(depths[each])] for each in depths}

    turns = [(early, *other)] * 10 + [(lane("z"),)]
    assert groups(merge_kinds(turns, peek)) == "eeee"
    early.taken = 4
    assert groups(merge_kinds(turns, peek)) == "e" * 10 + "z"


def test_queues_share_by_weight_within_their_caps():
    tracks, weights = [track({"l": MANY}), track({"h": MANY}, queue="heavy")], {"q": 1, "heavy": 3}
    assert Counter(groups(line(tracks, 40, weights))) == {"l": 10, "h": 30}
    assert Counter(groups(line(tracks, 40, weights, caps={"heavy": 2}))) == {"l": 38, "h": 2}


def test_a_slow_job_keeps_its_place_until_a_thread_is_free():
    quick, slow = lane("q"), lane("s", slow=True)
    chosen = plan([quick, slow, quick, slow, quick], Demand(5, 2), {}, {})
    assert groups(chosen.order) == "qsq" and chosen.waits_for_a_thread


def test_a_chunk_takes_what_it_lacks_as_far_as_the_limit_allows():
    chunked = lane("a", chunk=10)
    demand = Demand(2, 2, gathered={("q", "k"): 4})
    assert plan([chunked] * 2, demand, {}, {}).jobs == {chunked: 16}
    assert plan([chunked] * 2, demand, {chunked: [LIMIT]}, {LIMIT: 7}).jobs == {chunked: 7}


@given(
    st.lists(st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1, max_size=6)),
    st.integers(1, 40),
    st.integers(0, 9),
)
def test_a_plan_keeps_to_demand_room_priorities_and_turns(shape, tasks, left):
    made = track(*({str(n): size for n, (size, _) in enumerate(level)} for level in shape))
    every = list(made.in_turn({}))
    levels = [[each for each in every if each.priority == -n] for n in range(len(shape))]
    limited = {each: [LIMIT] for each in every if shape[-each.priority][int(each.group)][1]}
    lanes = line([made], tasks)
    chosen = plan(lanes, Demand(tasks, 0), limited, {LIMIT: left})

    jobs = Counter(chosen.order)
    assert jobs == chosen.jobs and jobs.total() <= tasks
    assert sum(jobs[each] for each in limited) <= left
    assert all(jobs[each] <= each.size for each in every)
    assert len(lanes) == min(tasks, sum(each.size for each in every))
    assert bool(jobs) == any(left or each not in limited for each in lanes)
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
