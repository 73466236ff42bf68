"""Data that is read in shards, on this machine or by a cluster's workers, gives the plain answer."""

import json
import logging
import os
import signal

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from samples import GROUPS, classifier, described, every_model, stores

import certune as ct
from certune._data import parquet_shards, reading


def assert_same(first, second):
    assert (first.instances, first.dropped, first.preprocessing) == (
        second.instances,
        second.dropped,
        second.preprocessing,
    )
    assert first.run.fingerprint == second.run.fingerprint
    assert first.alpha == pytest.approx(second.alpha, rel=1e-5)
    assert first.certificate.risk.bound == pytest.approx(second.certificate.risk.bound, rel=1e-6)
    assert first.losses.select(pl.exclude(pl.Float64)).equals(second.losses.select(pl.exclude(pl.Float64)))
    np.testing.assert_allclose(
        *(each.losses.select(pl.col(pl.Float64)) for each in (first, second)), rtol=1e-4, atol=1e-7
    )


def in_files(frame, folder, **options):
    folder.mkdir(exist_ok=True)
    for place, part in enumerate(frame.iter_slices(len(frame) // 3 + 1)):  # which cuts through instances
        part.write_parquet(folder / f"{place}.parquet", row_group_size=100)
    return ct.Instances.from_files(folder, instance="store", target="sales", **options)


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(reading, "_MOST_CELLS_READ_WHOLE", 0)
    monkeypatch.setattr(parquet_shards, "CELLS_IN_A_SHARD", 3000)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.usefixtures("small_shards")
def test_shards_give_the_whole_tables_answer(tmp_path, shuffled):
    row = pl.int_range(pl.len())
    frame = stores(90, sizes=(1, 24)).with_columns(
        store=pl.when(row % 97 > 0).then("store"), price=pl.when(row % 50 > 0).then("price")
    )
    frame, options = frame.sample(fraction=1, shuffle=shuffled, seed=0), {"unit": "chain", "folds": 2}
    whole = ct.tune(ct.Ridge(GROUPS), described(frame, **options))
    assert_same(ct.tune(ct.Ridge(GROUPS), in_files(frame, tmp_path, **options)), whole)
    fresh = stores(40, first=300)
    assert_same(whole.certify(in_files(fresh, tmp_path / "fresh", **options)), whole.certify(fresh))


@pytest.mark.usefixtures("small_shards")
def test_classes_are_found_across_shards(tmp_path):
    frame = stores(60).with_columns(
        sales=pl.when(pl.col("sales") > 11, pl.col("store") > "s3").then(pl.lit("y")).otherwise(pl.lit("n"))
    )
    assert_same(ct.tune(classifier(), in_files(frame, tmp_path)), ct.tune(classifier(), described(frame)))


@pytest.mark.usefixtures("small_shards")
def test_a_fault_in_a_shard_names_its_file_and_row(tmp_path):
    frame = stores(60).sample(fraction=1, shuffle=True, seed=0)
    row = len(frame) // 3 + 1 + 140
    spoiled = frame.with_columns(price=pl.when(pl.int_range(pl.len()) == row).then(np.inf).otherwise("price"))
    with pytest.raises(ct.InputError, match=r"row 141 of .*1\.parquet"):
        ct.tune(ct.Ridge(GROUPS), in_files(spoiled, tmp_path))


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=logging.CRITICAL, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize(("model", "options"), every_model()[1:])
def test_a_cluster_gives_the_local_answer(client, model, options, tmp_path):
    data = in_files(stores(60), tmp_path, **options)
    assert_same(ct.tune(model, data, client=client), ct.tune(model, data))


def test_data_in_memory_is_sent_to_the_workers(client):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((30, 4))
    targets = ct.Instances.from_targets(x, x[:, :1] + rng.standard_normal((30, 50)), independent=True)
    for data in (targets, described(stores(60).drop("chain"))):
        assert_same(ct.tune(ct.Ridge(), data, client=client), ct.tune(ct.Ridge(), data))


def test_the_command_takes_a_schedulers_address(client, run, tmp_path):
    local = ct.tune(ct.Ridge({"a": "price"}), in_files(stores(30), tmp_path))
    flags = "--instance", "store", "--target", "sales", "--group", "a=price", "--json"
    assert json.loads(run("tune", tmp_path, *flags, "--scheduler", client.scheduler.address).out)[
        "alpha"
    ] == pytest.approx(local.alpha)


def test_a_worker_that_is_killed_mid_search_changes_nothing(client, tmp_path, caplog):
    data = in_files(stores(1900, sizes=(5, 9)), tmp_path)
    local = ct.tune(ct.Ridge(GROUPS), data)
    sampled, killed = len(local.tuning.moves[0]["losses"]), []

    def kill(record):
        # The first move is on a sample in this process, and the second on the workers' shards.
        if f"evaluation {sampled + 3}," in record.getMessage():
            holder = next(
                worker for worker, held in client.has_what().items() if any("of" in key for key in held)
            )
            killed.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], signal.SIGKILL)
        return True

    with (
        caplog.at_level(logging.INFO, "certune"),
        caplog.filtering(type("Killer", (), {"filter": staticmethod(kill)})()),
    ):
        remote = ct.tune(ct.Ridge(GROUPS), data, client=client)
    assert len(killed) == 1
    assert_same(remote, local)


@pytest.mark.usefixtures("small_shards")
def test_the_threads_change_no_digit_of_a_sharded_run(tmp_path):
    data = in_files(stores(90), tmp_path)
    one, many = (ct.tune(ct.Ridge(GROUPS), data, threads=threads) for threads in (1, 16))
    assert (one.alpha, one.losses.rows()) == (many.alpha, many.losses.rows())


@pytest.mark.usefixtures("small_shards")
def test_007_and_7_in_one_file_stay_two_instances(tmp_path):
    frame = stores(90).with_columns(pl.col("store").str.slice(1).replace("89", "007"))
    frame.write_parquet(tmp_path / "t.parquet")
    data = ct.Instances.from_files(tmp_path, instance="store", target="sales")
    assert len(ct.tune(ct.Ridge(GROUPS), data).losses) == 90


def test_rows_in_other_units_are_noticed_in_the_sample_that_the_count_keeps(tmp_path, monkeypatch, caplog):
    result = ct.tune(ct.Ridge(GROUPS), described(stores()))
    monkeypatch.setattr(reading, "_MOST_CELLS_READ_WHOLE", 0)
    monkeypatch.setattr(parquet_shards, "CELLS_IN_A_SHARD", 150_000)
    frame = stores(30_000, sizes=(2, 4))
    frame = frame.with_columns(pl.col("price") * (1 + 999 * (pl.int_range(pl.len()) > 0.8 * len(frame))))
    sharded, whole = result.fit(in_files(frame, tmp_path)), result.fit(frame)
    assert caplog.text.count("20% of the training rows have 'price' far outside") == 2
    np.testing.assert_allclose(sharded.coefficients()[:, 1:], whole.coefficients()[:, 1:])


def test_the_samples_are_kept_from_the_count_so_that_each_shard_is_read_three_times(tmp_path, monkeypatch):
    frame, loads, read = (
        stores(9000, sizes=(2, 4)).select("store", "price", "sales"),
        [],
        parquet_shards._read,
    )
    whole = ct.tune(ct.Ridge(), described(frame))
    monkeypatch.setattr(reading, "_MOST_CELLS_READ_WHOLE", 0)
    monkeypatch.setattr(parquet_shards, "_read", lambda *given: loads.append(1) or read(*given))
    assert_same(ct.tune(ct.Ridge(), in_files(frame, tmp_path)), whole)
    assert len(loads) == 3
