import os
import threading
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest

import certune as ct
from certune import theory

SPACE = {"x": ct.Range(0, 1)}
POINTS = np.random.default_rng(0).normal(0.3, 0.1, 200).clip(0, 1).tolist()


def distance(values, point):
    return abs(values["x"] - point)


def simple(loss=distance, **options):
    return ct.Function(loss, SPACE, **{"default": {"x": 0.9}, "loss_range": (0, 1), **options})


def tuned(problem, instances=POINTS, **options):
    return ct.tune(problem, instances, **{"evaluations": 1000, "threads": 1, **options})


def test_every_kind_of_parameter_is_tuned_on_a_piecewise_constant_loss_within_the_budget():
    space = {
        "rho": ct.Range(0, 3),
        "step": ct.Range(1e-4, 1, log=True),
        "depth": ct.Range(1, 9, integer=True),
        "rule": ct.Choice(["first", "best", None]),
    }
    calls = []

    def loss(values, instance):
        calls.append((*values.values(), instance))
        misses = abs(values["rho"] - 2), abs(np.log10(values["step"]) + 3), abs(values["depth"] - 7) / 2
        return int(2 * sum(misses)) + 2 * (values["rule"] != "best") + instance % 3 - 10

    result = tuned(ct.Function(loss, space, loss_range=(-10, 10)), range(150), evaluations=2000)
    assert len(set(calls)) == len(calls) <= 2000
    assert {type(call[2]) for call in calls} == {int}
    assert result.alpha["rule"] == "best"
    assert loss(result.alpha, 0) <= -9
    assert result.baselines["default"] == {
        "rho": 1.5,
        "step": pytest.approx(0.01),
        "depth": 5,
        "rule": "first",
    }
    truth = loss(result.alpha, 1)
    assert truth <= result.certificate.risk.bound < 0
    assert 0 < result.certificate.gain["default"].bound <= loss(dict(result.baselines["default"]), 1) - truth


def test_held_out_instances_do_not_move_the_answer():
    first = tuned(simple())
    held = (first.losses["role"] == "held_out").to_numpy()
    second = tuned(simple(), np.where(held, 1.0, POINTS))
    assert (second.alpha, second.tuning.loss) == (first.alpha, first.tuning.loss)
    np.testing.assert_array_equal(first.losses["tuned"], np.abs(first.alpha["x"] - np.array(POINTS)))
    assert first.certificate.gain["default"].status == "certified"
    assert second.certificate.gain["default"].status == "vacuous"


def test_a_default_that_wins_is_evaluated_once():
    calls = []

    def loss(values, instance):
        calls.append((values["fast"], instance))
        return 1 - values["fast"]

    result = ct.tune(ct.Function(loss, {"fast": ct.Choice([True, False])}), range(50), threads=1)
    assert result.alpha["fast"] is True
    assert len(set(calls)) == len(calls)


def test_without_an_upper_end_the_tuning_losses_fix_the_clip(run, tmp_path):
    problem = simple(lambda values, point: distance(values, point) - 5, loss_range=(-5, np.inf))
    result = tuned(problem, evaluations=5000)
    # It must hide neither the winner's losses nor the default's, which are higher.
    assert 0.9 - np.median(POINTS) < result.certificate.clip + 5 <= 0.9 - min(POINTS)
    result.save(tmp_path)
    assert f"clipped at -5 + H = {result.certificate.clip:.4g}." in run("plan", tmp_path).out


def test_a_budget_of_seconds_ends_the_search(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("certune._search.trials.monotonic", lambda: clock[0])

    def loss(values, point):
        clock[0] += 1 if clock[0] else 100  # as a function that compiles itself
        return distance(values, point)

    result = tuned(simple(loss), evaluations=None, seconds=1500)
    assert 1200 < clock[0] <= 1500
    assert result.alpha["x"] == pytest.approx(0.3, abs=0.06)


def fragile(values, point):
    return 1 / 0 if values["x"] < 0.5 and point == POINTS[7] else distance(values, point)


def test_a_failure_stops_the_run_and_names_the_instance_and_the_values():
    with pytest.raises(
        ct.CertuneError, match=r"instance 'p7' at x=0\.\d+, fragile raised ZeroDivision"
    ) as caught:
        tuned(simple(fragile), {f"p{at}": each for at, each in enumerate(POINTS)})
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_failure_can_count_as_a_loss_and_the_stopped_run_goes_on(tmp_path):
    with pytest.raises(ct.CertuneError):
        tuned(simple(fragile), holdout=0, checkpoint=tmp_path / "run")
    result = tuned(simple(fragile, failure=1), holdout=0, checkpoint=tmp_path / "run")
    assert result.losses["tuned"][7] == 1
    assert "counts as a loss of 1. On the instance '7'" in result.warnings[0]
    assert result.alpha == tuned(simple(fragile, failure=1), holdout=0).alpha
    with pytest.raises(ct.InputError, match="counts a failure as 1"):
        tuned(simple(fragile, failure=0.5), holdout=0, checkpoint=tmp_path / "run")


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (np.nan, {}, "the loss is nan"),
        (None, {"failure": 1}, "Return one number"),
        ("0.5", {}, "Return one number"),
        (np.ones(2), {}, "Return one number"),
        (-0.1, {"failure": 1}, "outside loss_range"),
        (1.5, {}, "outside loss_range"),
        (np.inf, {"failure": 1}, "Every evaluation failed"),
    ],
)
def test_what_is_no_loss_is_refused(value, options, message):
    with pytest.raises(ct.CertuneError, match=message):
        tuned(simple(lambda values, point: value, **options), evaluations=300)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ct.Range(1, 1), "lower one first"),
        (lambda: ct.Range(0, 1, log=True), "above 0"),
        (lambda: ct.Range(0.5, 3, integer=True), "whole ends"),
        (lambda: ct.Choice("abc"), "list of options"),
        (lambda: ct.Choice([min, max]), "could not be saved"),
        (lambda: ct.Function(distance, {"x": (0, 1)}), "a ct.Range or a ct.Choice"),
        (lambda: simple(default={"x": 2}), "from 0 to 1"),
        (lambda: simple(default={"X": 0}), "Did you mean 'x'"),
        (lambda: simple(loss_range=(1, 0)), "least and the greatest"),
        (lambda: simple(failure=2), "within loss_range"),
        (
            lambda: ct.Function(distance, {**SPACE, "y": SPACE["x"]}, structure=theory.Ridge(1, 3)),
            "1 of the space's 2",
        ),
        (lambda: tuned(simple(), "abc"), "list of objects"),
        (lambda: tuned(simple(), pd.DataFrame({"a": POINTS})), "Split the table"),
        (lambda: tuned(simple(), {1: 0.1, "1": 0.2}), "distinct ids"),
        (lambda: tuned(simple(), []), "no instances"),
        (lambda: tuned(simple(), evaluations=100), r"it takes 2\d\d"),
        (lambda: tuned(simple(), bounds=(0.1, 1)), "no use for the option `bounds`"),
    ],
)
def test_bad_input_is_explained(make, message):
    with pytest.raises(ct.InputError, match=message):
        make()


def test_a_loss_may_change_its_instance_only_where_that_changes_no_value():
    def caching(values, instance):
        instance.append(0)
        return distance(values, instance[0])

    def spoiling(values, instance):
        instance[0] /= 2
        return distance(values, instance[0])

    assert tuned(simple(caching), [[each] for each in POINTS]).alpha == tuned(simple()).alpha
    with pytest.raises(ct.InputError, match="changed the instance"):
        tuned(simple(spoiling), [[each] for each in POINTS])


def test_an_instance_that_can_be_used_up_is_refused():
    with pytest.raises(ct.InputError, match="list"):
        tuned(simple(lambda values, points: distance(values, sum(points))), [iter([each]) for each in POINTS])


def test_the_search_prefers_no_setting_whose_losses_clipping_would_hide():
    def loss(values, hardness):
        return 1.0 if values["way"] == "safe" else 0.5 if hardness < 0.9 else 5000.0

    problem = ct.Function(loss, {"way": ct.Choice(["safe", "risky"])}, default={"way": "safe"})
    assert tuned(problem, list(np.linspace(0, 1, 400))).alpha == {"way": "safe"}


def test_copies_get_a_warning_and_closures_are_told_apart():
    def closures(points):
        return [lambda x, point=point: abs(x - point) for point in points]

    problem = simple(lambda values, instance: instance(values["x"]))
    result = tuned(problem, closures(POINTS[:40] + POINTS[:3]), evaluations=200)
    assert "3 of the 43 instances repeat another, as '40' does '0'" in result.warnings[0]
    assert not result.certify(closures(POINTS[40:80])).warnings
    with pytest.raises(ct.InputError, match="already used"):
        result.certify(closures(POINTS[30:70]))


def test_a_structure_gives_the_uniform_bound():
    structure = theory.AffineTests(1, tests=2)
    result = tuned(simple(structure=structure), np.linspace(0.1, 0.5, 600), evaluations=1500)
    risk, counted = result.certificate.uniform.risk, result.losses.filter(pl.col("role") == "tuning")
    assert (risk.status, risk.draws) == ("certified", result.instances.tuning)  # a stated H needs no pilot
    assert risk.bound == pytest.approx(
        counted["tuned"].mean() + theory.deviation(structure, len(counted)).risk
    )


def test_a_saved_result_holds_no_code_and_is_certified_again(run, tmp_path):
    result = tuned(simple())
    result.save(tmp_path)
    assert ct.load(tmp_path).to_dict() == result.to_dict()
    assert run("report", tmp_path).status == 0
    assert "certune.load(path, model=...)" in run("certify", tmp_path, "fresh.csv").err
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "evaluations=1000" in page
    assert "rows" not in page.partition("<body")[2]
    fresh = np.random.default_rng(1).normal(0.3, 0.1, 300).clip(0, 1)
    with pytest.raises(ct.InputError, match="Give it when loading"):
        ct.load(tmp_path).certify(fresh)
    with pytest.raises(ct.InputError, match="another space"):
        ct.load(tmp_path, model=simple(loss_range=(0, 2))).certify(fresh)
    saved = ct.load(tmp_path, model=simple(default={"x": 0.1}))
    with pytest.raises(ct.InputError, match="already used"):
        saved.certify(POINTS[::-1])
    assert saved.certify(fresh).held_out["default"].loss == pytest.approx(np.abs(0.9 - fresh).mean())


def test_an_interrupted_run_goes_on_to_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setattr("certune._models.custom.processes._SECONDS_TO_START", np.inf)
    calls, stop = [], [500]

    def loss(values, point):
        if len(calls) == stop[0]:
            raise KeyboardInterrupt
        calls.append(point)
        return distance(values, point)

    with pytest.raises(ct.Interrupted) as caught:
        tuned(simple(loss), checkpoint=tmp_path / "run")
    assert set(caught.value.alpha) == {"x"}
    stop[0] = -1
    resumed, in_all = tuned(simple(loss), checkpoint=tmp_path / "run", threads=3), len(calls)
    assert resumed.to_dict() == tuned(simple(loss)).to_dict()
    assert in_all < len(calls) - in_all + 100
    with pytest.raises(ct.InputError, match="another run"):
        tuned(simple(lambda values, point: 0), checkpoint=tmp_path / "run")


def test_a_slow_closure_runs_in_processes_and_a_crash_is_a_failure(tmp_path):
    parent = os.getpid()

    def loss(values, point):
        time.sleep(0.02)
        (tmp_path / str(os.getpid())).touch()
        if os.getpid() != parent and point == POINTS[7]:
            os._exit(1)
        return abs(values["x"] - point)

    result = tuned(simple(loss, failure=1), POINTS[:30], evaluations=200, holdout=0, threads=2)
    assert len(list(tmp_path.iterdir())) >= 3
    assert "instance '7'" in result.warnings[0]
    assert "died" in result.warnings[0]


def test_what_cannot_be_pickled_runs_on_one_core(caplog, monkeypatch):
    monkeypatch.setattr("certune._models.custom.processes._SECONDS_TO_START", 0)
    monkeypatch.setattr("certune._models.custom.processes._LEAST_SECONDS_TO_SEND", 0)
    instances = [(each, threading.Lock()) for each in POINTS]
    result = tuned(simple(lambda values, pair: distance(values, pair[0])), instances, threads=2)
    assert "Using one core" in caplog.text
    assert result.alpha == tuned(simple()).alpha


def test_a_cluster_gives_the_same_result():
    from distributed import Client

    problem = simple(lambda values, point: abs(values["x"] - point))
    with Client(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        assert tuned(problem, client=client).to_dict() == tuned(problem).to_dict()
        with pytest.raises(ct.InputError, match="'1' cannot be pickled"):
            tuned(problem, [0.1, threading.Lock()], client=client)
