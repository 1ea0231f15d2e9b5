import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from mlknn_mlflow.tuning.cluster.placement import Placement, Worker


@pytest.fixture
def placement():
    placement = Placement()
    placement.update([Worker("a", 1), Worker("b", 1)])
    return placement


def visit(placement, *stages, alone=False):
    with placement.turn(stages, alone) as worker:
        return worker.address


def test_new_stages_spread_out_and_later_tasks_follow_them(placement):
    homes = {stage: visit(placement, stage) for stage in "wxyz"}
    assert sorted(homes.values()) == ["a", "a", "b", "b"]
    assert {stage: visit(placement, stage) for stage in "zyxw"} == homes


def test_a_task_waits_for_a_stage_that_is_being_computed(placement):
    with ThreadPoolExecutor() as pool:
        with placement.turn(["graph"], False) as first:
            second = pool.submit(visit, placement, "graph")
            assert visit(placement, "another graph") != first.address
            time.sleep(0.05)
            assert not second.done()
        assert second.result() == first.address


def test_a_task_moves_where_waiting_costs_more_than_repeating(placement):
    home = visit(placement, "graph")
    with ThreadPoolExecutor() as pool, placement.turn(["graph"], False):
        moved = pool.submit(visit, placement, "graph")
        while not moved.done():
            placement.update(placement.workers)
        assert moved.result() != home


def test_a_large_task_has_its_worker_to_itself():
    placement = Placement()
    placement.update([Worker("a", 2)])
    with ThreadPoolExecutor() as pool, ExitStack() as first:
        first.enter_context(placement.turn([], False))
        large = pool.submit(visit, placement, alone=True)
        assert visit(placement) == "a"
        time.sleep(0.05)
        assert not large.done()
        first.close()
        assert large.result() == "a"


def test_a_failure_reaches_those_who_wait():
    placement = Placement()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(visit, placement)
        placement.fail(ConnectionError("gone"))
        with pytest.raises(ConnectionError, match="gone"):
            waiting.result()
