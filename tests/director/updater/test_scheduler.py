import asyncio

from hypothesis import given
from hypothesis import strategies as st

from director.updater.scheduler import Node, Scheduler


def run(nodes, limits=(), turns=None, failing=(), cancelled=lambda log: False):
    """Each task takes its number of `turns` of the event loop. Returns the starts and ends in order."""
    log = []

    async def perform(position):
        log.append(("start", position))
        for _ in range(turns[position] if turns else 1):
            await asyncio.sleep(0)
        log.append(("end", position))
        if position in failing:
            raise ValueError(position)

    asyncio.run(Scheduler(nodes, limits, perform, lambda: cancelled(log)).run())
    return log


def test_a_task_starts_without_waiting_for_others_of_its_depth():
    log = run([Node(), Node(), Node([0])], turns=[1, 20, 1])
    assert log.index(("end", 2)) < log.index(("end", 1))


def test_after_a_failure_nothing_starts_and_what_is_in_flight_finishes():
    nodes = [Node(), Node(), Node([0]), Node([1])]
    run(nodes, turns=[1, 20, 1, 1], failing=[0])
    assert [node.succeeded for node in nodes] == [False, True, False, False]
    assert [node.started is None for node in nodes] == [False, False, True, True]


def test_a_cancelled_run_starts_nothing_new():
    assert run([Node(), Node([0])], cancelled=bool) == [("start", 0), ("end", 0)]


def test_a_task_knows_which_one_held_it_up():
    nodes = [Node(), Node(), Node([0, 1], 0), Node([0, 1], 0)]
    run(nodes, [1], turns=[1, 5, 1, 1])
    assert [node.released_by for node in nodes] == [None, None, 1, 2]


@given(st.data())
def test_every_task_runs_once_after_its_needs_and_within_its_limit(data):
    limits = data.draw(st.lists(st.integers(1, 3), min_size=2, max_size=2))
    nodes = [
        Node(sorted(data.draw(st.sets(st.integers(0, n))) - {n}), data.draw(st.sampled_from([None, 0, 1])))
        for n in range(data.draw(st.integers(1, 12)))
    ]
    ended, running = set(), set()
    for event, position in run(nodes, limits, [data.draw(st.integers(0, 4)) for _ in nodes]):
        if event == "start":
            assert position not in ended | running
            assert ended.issuperset(nodes[position].needs)
            running.add(position)
            assert all(sum(nodes[p].limit == limit for p in running) <= most for limit, most in enumerate(limits))
        else:
            running.remove(position)
            ended.add(position)
    assert len(ended) == len(nodes)
