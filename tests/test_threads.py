import threading

import pytest

from mlknn_mlflow import threads
from mlknn_mlflow.threads import run_parallel, thread_count


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(threads, "_usable_cores", lambda: 4)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize(
    ("setting", "expected"), [("", 4), ("1", 1), ("2,1", 2), ("64", 4), ("0", 4), ("many", 4)]
)
def test_thread_count_honours_omp_num_threads(setting, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert thread_count() == expected


def test_results_keep_their_order():
    assert run_parallel(str, range(50)) == [str(i) for i in range(50)]
    assert run_parallel(str, []) == []


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        run_parallel(lambda number: 1 / number, [1, 0, 2])


def test_a_nested_call_runs_inline():
    def stays_on_its_thread(_):
        inner = run_parallel(lambda _: threading.get_ident(), range(5))
        return set(inner) == {threading.get_ident()}

    assert all(run_parallel(stays_on_its_thread, range(4)))


@pytest.mark.parametrize("count", [1, 2])
def test_working_ahead_keeps_the_order_and_the_errors(count):
    with threads.using_threads(count):
        items = threads.one_ahead(10 // number for number in (1, 20, 2, 0))
        assert [next(items) for _ in range(3)] == [10, 0, 5]
        with pytest.raises(ZeroDivisionError):
            next(items)
        assert list(threads.one_ahead(iter("abc"))) == ["a", "b", "c"]
