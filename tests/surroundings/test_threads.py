"""certune holds BLAS to one thread while it works, and leaves the process's limits as it found them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
import scipy.linalg  # noqa: F401
from released.programs import Shrunk, stores, table
from threadpoolctl import threadpool_info, threadpool_limits

import certune as ct
from certune import _threads


def limits():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture
def three():
    """A limit of 3 that no thread holds, whatever the machine's size."""
    with ThreadPoolExecutor(1) as pool:
        earlier = pool.submit(threadpool_limits, 3, "blas").result()
    if limits() != {3}:
        pytest.skip("This BLAS has no limit for the whole process.")
    yield
    with ThreadPoolExecutor(1) as pool:
        pool.submit(earlier.restore_original_limits).result()


class Watched(Shrunk):
    """Notes the limits under which it is fitted, once `go` is set."""

    def __init__(self):
        self.seen, self.started, self.go = set(), threading.Event(), threading.Event()

    def fit(self, state, alpha):
        self.started.set()
        assert self.go.wait(60)
        self.seen |= limits()
        return super().fit(state, alpha)

    def run(self):
        ct.Objective(self, table(stores(4)), threads=2)([1.0])


def test_another_thread_can_set_a_limit_after_a_fit(three):
    (model := Watched()).go.set()
    model.run()

    def limited():
        with threadpool_limits(2, "blas"):
            return limits()

    with ThreadPoolExecutor(1) as pool:
        assert (model.seen, pool.submit(limited).result(), limits()) == ({1}, {2}, {3})


def test_overlapping_fits_are_both_limited_and_leave_no_limit(three):
    models, runs = (Watched(), Watched()), []
    with ThreadPoolExecutor(2) as pool:
        for model in models:
            runs.append(pool.submit(model.run))
            assert model.started.wait(60)
        for model, run in zip(models, runs, strict=True):  # the first to start is the first to end
            model.go.set()
            run.result()
        assert (models[0].seen, models[1].seen, limits()) == ({1}, {1}, {3})


def test_a_limit_that_the_user_holds_is_not_put_back_after_its_end(three):
    model = Watched()
    with ThreadPoolExecutor(1) as pool:
        with threadpool_limits(2, "blas"):
            run = pool.submit(model.run)
            assert model.started.wait(60)
        model.go.set()
        run.result()
    assert limits() == {3}


def test_a_limit_for_each_thread_reaches_the_pool_and_is_put_back(monkeypatch):
    class LikeMkl(threading.local):
        user_api, internal_api, num_threads = "blas", "mkl", 8

        def set_num_threads(self, count):
            self.num_threads = count

    def work(_):
        both.wait(60)
        return threading.get_ident(), library.num_threads

    library, both = LikeMkl(), threading.Barrier(2)
    monkeypatch.setattr(_threads.one_blas_thread._blas, "lib_controllers", [library])
    seen = dict(_threads.in_parallel(work, range(2), 2))
    assert (list(seen.values()), library.num_threads) == ([1, 1], 8)


def test_the_default_is_the_processs_share_of_the_cores(monkeypatch):
    """joblib takes the least of the affinity, the container's quota and this variable."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert _threads.thread_count(None) == joblib.cpu_count() == 1
