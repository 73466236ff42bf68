"""Jobs that share a saved model lose nothing."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from validity import stores

import certune as ct

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def weeks(first, count, shift=0.0):
    """The same 150 stores whatever the weeks. Their levels wander."""
    rng, week = np.random.default_rng(0), np.tile(np.arange(60), 150)
    noise = rng.normal(size=9000) + rng.normal(0, 0.3, (150, 60)).cumsum(axis=1).ravel()
    table = stores(rng, 150, 60, noise + shift).assign(week=week)
    return table[table.week.between(first, first + count - 1)]


@pytest.fixture(scope="module")
def result():
    return ct.fit(weeks(0, 20), instance="store", target="y", order="week", shared="linear").result


@pytest.fixture
def folder(result, tmp_path):
    result.fit(weeks(0, 20)).save(tmp_path / "model")
    return tmp_path / "model"


def assert_same_model(first, second, tolerance=1e-6):
    np.testing.assert_allclose(first.predict(weeks(40, 1)), second.predict(weeks(40, 1)), atol=tolerance)


def test_a_stale_save_is_refused_and_its_remedy_works(folder, result):
    first, second, new = ct.load(folder), ct.load(folder), weeks(20, 2)
    first.update(new[new.store < 70]).save(folder, overwrite=True)
    with pytest.raises(ct.InputError, match="Load it again"):
        second.update(new[new.store >= 70]).save(folder, overwrite=True)
    ct.load(folder).update(new[new.store >= 70]).save(folder, overwrite=True)
    assert_same_model(ct.load(folder), result.fit(weeks(0, 22)))


def test_commands_that_update_at_once_are_all_kept(folder, result, tmp_path):
    new, jobs = weeks(20, 2), []
    for part, rows in new.groupby(new.store % 3):
        rows.to_csv(file := tmp_path / f"{part}.csv", index=False)
        jobs.append(subprocess.Popen([sys.executable, "-m", "certune", "update", folder, "--on", file]))
    assert [job.wait() for job in jobs] == [0, 0, 0]
    assert_same_model(ct.load(folder), result.fit(weeks(0, 22)))


def test_threads_that_save_or_update_at_once_lose_nothing(folder, result, tmp_path):
    fitted, new = ct.load(folder), weeks(20, 2)
    others = [ct.fit(weeks(0, 8 + at), instance="store", target="y", shared="linear") for at in range(3)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fitted.update, (rows for _, rows in new.groupby(new.store % 8))))
        list(pool.map(lambda each: each.save(tmp_path / "one", overwrite=True), others))
    assert_same_model(fitted, result.fit(weeks(0, 22)))
    saved = ct.load(tmp_path / "one")
    assert_same_model(saved, next(each for each in others if each.alpha == saved.alpha))


def test_a_save_keeps_another_jobs_alarm(folder, run, tmp_path):
    loaded = ct.load(folder)
    loaded.monitor(weeks(20, 1))
    weeks(21, 3, shift=20).to_csv(tmp_path / "bad.csv", index=False)
    assert run("monitor", folder, "--on", tmp_path / "bad.csv").status == 3
    loaded.update(weeks(20, 1)).save(folder, overwrite=True)
    assert ct.load(folder).monitor(weeks(24, 1)).alarm


def test_a_missing_or_damaged_file_is_named(folder, run, tmp_path):
    weeks(20, 3, shift=20).to_csv(tmp_path / "bad.csv", index=False)
    models = next(folder.glob("models-*.npz"))
    models.write_bytes(models.read_bytes()[:999])
    for change in (lambda: None, models.unlink):
        change()
        outcome = run("monitor", folder, "--on", tmp_path / "bad.csv")
        assert (outcome.status, "models-" in outcome.err) == (2, True)


def test_a_changed_bound_is_noticed(folder, result):
    record = folder / "result.json"
    record.write_text(record.read_text().replace(repr(result.certificate.risk.bound), "0.5"))
    with pytest.raises(ct.InputError, match="has been changed"):
        ct.load(folder)


def test_a_delivery_is_taken_once(folder):
    once = ct.load(folder).update(weeks(20, 2))
    once.save(folder, overwrite=True)
    assert_same_model(ct.load(folder).update(weeks(20, 2)[::-1]), once, 0)


def test_a_period_may_come_in_two_parts(folder, result):
    twice = pd.concat([weeks(20, 1), weeks(21, 1).assign(week=20)])
    parts = ct.load(folder).update(twice[:150]).update(twice[150:])
    assert_same_model(parts, result.fit(pd.concat([weeks(0, 20), twice])))


def test_late_rows_count_as_old(result):
    old = weeks(0, 20)
    assert result.alpha["(decay)"] > 0.05
    updated = result.fit(old[old.week != 2]).update(old[old.week == 2])
    assert_same_model(updated, result.fit(old), 0.1)


def test_an_update_learns_each_instances_levels():
    rng = np.random.default_rng(0)
    table, item = stores(rng, 150, 70), rng.integers(25, size=150 * 70)
    table = table.assign(
        item=[f"item {each}" for each in item], y=table.y + rng.normal(0, 2, (150, 25))[table.store, item]
    )
    step = table.groupby("store").cumcount()
    fitted = ct.fit(table[step < 20], instance="store", target="y", shared="linear")
    refitted, asked = fitted.result.fit(table[step < 60]), table[step >= 60]
    fitted.update(table[step.between(20, 59)])
    assert fitted.score(asked).loss < 1.05 * refitted.score(asked).loss
