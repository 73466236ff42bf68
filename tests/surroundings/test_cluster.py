"""Clusters that are empty, that shrink, close or differ. Their workers are threads of this process."""

import contextlib
import logging
import warnings

import dask
import numpy as np
import pytest
import series_samples as series
from distributed import Client, LocalCluster, SchedulerPlugin
from distributed.comm import CommClosedError
from samples import described, stores

import certune as ct

DATA = described(stores(1900, sizes=(5, 9)).select("store", "price", "discount", "sales"))
SEARCHING = "Tuning ridge on"


@contextlib.contextmanager
def cluster_of(workers):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=False,
            protocol="tcp://",
            worker_dashboard_address="127.0.0.1:0",
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextlib.contextmanager
def on_cue(caplog, cue, action):
    """Call `action` once, when the run says `cue`."""
    waiting = [action]

    class Watcher(logging.Filter):
        def filter(self, record):
            if cue in record.getMessage() and waiting:
                waiting.pop()()
            return True

    with caplog.at_level(logging.INFO, "certune"), caplog.filtering(Watcher()):
        yield
    assert not waiting


@pytest.fixture(scope="module")
def alpha():
    return pytest.approx(ct.tune(ct.Ridge(), DATA).alpha, rel=1e-5)


def drop(client, count):
    """Without the chance to hand their data on."""
    for worker in list(client.cluster.workers.values())[:count]:
        client.sync(worker.close)


def test_an_adaptive_cluster_starts_from_no_workers(alpha):
    with cluster_of(0) as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=100)
        assert ct.tune(ct.Ridge(), DATA, client=client).alpha == alpha


def test_rows_that_were_sent_to_a_lost_worker_are_sent_again(alpha, caplog):
    with cluster_of(2) as client, on_cue(caplog, "held-out", lambda: drop(client, 1)):
        assert ct.tune(ct.Ridge(), DATA, client=client).alpha == alpha


def test_losing_the_last_worker_is_said_and_ends_the_run(caplog):
    with (
        cluster_of(1) as client,
        dask.config.set({"distributed.scheduler.no-workers-timeout": "1s"}),
        on_cue(caplog, SEARCHING, lambda: drop(client, 1)),
        pytest.raises(ct.CertuneError, match="no workers for 1 seconds"),
    ):
        ct.tune(ct.Ridge(), DATA, client=client)
    assert "Waiting up to" in caplog.text


def test_a_closed_scheduler_is_named(caplog):
    with cluster_of(1) as client:
        with (
            on_cue(caplog, SEARCHING, client.cluster.close),
            pytest.raises(ct.CertuneError, match="scheduler is closed"),
        ):
            ct.tune(ct.Ridge(), DATA, client=client)
        client.close()
        with pytest.raises(ct.CertuneError, match="scheduler is closed"):
            ct.tune(ct.Ridge(), DATA, client=client)


def test_a_worker_with_another_version_is_refused(monkeypatch):
    with cluster_of(1) as client:
        found = client.get_versions(packages=["certune", "polars"])
        next(iter(found["workers"].values()))["packages"]["certune"] = "0.0.1"
        monkeypatch.setattr(client, "get_versions", lambda packages: found)
        with pytest.raises(
            ct.InputError, match=rf"has certune 0\.0\.1, and this process has {ct.__version__}"
        ):
            ct.tune(ct.Ridge(), DATA, client=client)


def test_rows_stay_out_of_the_graph_and_an_evaluation_is_a_task_for_each_worker():
    class Watcher(SchedulerPlugin):
        idempotent, tasks = True, []

        def update_graph(self, scheduler, *, keys, **others):
            self.tasks.append([str(key) for key in keys])

    A = np.random.default_rng(0).normal(size=(1900, 40, 4))
    data = ct.Instances.from_arrays(A[..., 1:], A[..., 0] + A[..., 1])
    with (
        cluster_of(2) as client,
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "500kB"}),
    ):
        client.cluster.scheduler.add_plugin(watcher := Watcher())
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Sending large graph")
            ct.tune(ct.Ridge(), data, client=client)
    evaluations = [len(keys) for keys in watcher.tasks if "on_each" in keys[0]]
    assert max(evaluations[1:]) <= 2 < max(map(len, watcher.tasks))


def test_a_forecast_on_a_cluster_is_the_local_one(tmp_path):
    series.table(series.steady(150, 20)).to_parquet(file := tmp_path / "series.parquet")
    with cluster_of(2) as client:
        fitted = series.fit(file, client=client)
    local = series.fit(file)
    assert fitted.certificate.risk.bound == pytest.approx(local.certificate.risk.bound)
    assert fitted.forecast()["mean"].to_numpy() == pytest.approx(local.forecast()["mean"].to_numpy())


def test_rows_are_sent_again_if_their_worker_is_lost_on_the_way(alpha, monkeypatch):
    with cluster_of(2) as client:

        def cut_off(*values, **options):
            monkeypatch.undo()
            raise CommClosedError

        monkeypatch.setattr(client, "scatter", cut_off)
        assert ct.tune(ct.Ridge(), DATA, client=client).alpha == alpha
        assert client.scatter is not cut_off
