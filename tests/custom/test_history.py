"""What a search spends, what it reports of its runs, and how another goes on from it."""

import numpy as np
import polars as pl
import pytest

import certune as ct
from certune import theory
from certune._search.surrogate import Surrogate

POINTS = np.random.default_rng(0).normal(0.3, 0.1, 150).tolist()
SIMPLE = ct.Function(lambda values, x: abs(values["x"] - x), {"x": ct.Range(0, 1)}, default={"x": 0.9})


def tuned(problem=SIMPLE, instances=POINTS, **options):
    return ct.tune(problem, instances, **{"evaluations": 500, "threads": 1, **options})


def with_role(result, role, instances):
    return {instances[at] for at, own in enumerate(result.losses["role"]) if own == role}


def test_the_history_is_every_call_and_is_saved(tmp_path):
    calls = []

    def loss(values, x):
        calls.append((values["loss"], str(values["way"]), str(POINTS.index(x)), abs(values["loss"] - x)))
        return calls[-1][-1]

    problem = ct.Function(loss, {"loss": ct.Range(0, 1), "way": ct.Choice([None, "a"])})
    result = tuned(problem, evaluations=1000)
    history = result.history
    assert sorted(history.select("loss_value", "way", "instance", "loss").rows()) == sorted(calls)
    assert 960 <= len(calls) <= 1000
    assert len(history.filter(role="held_out")) == 2 * result.instances.held_out
    assert f"tried {history['setting'].n_unique()} settings" in result.description.notes[0]
    tuned().save(tmp_path)
    result.save(tmp_path, overwrite=True)
    assert ct.load(tmp_path).history.equals(history)
    [file] = tmp_path.glob("history-*")
    file.write_bytes(b"other")
    with pytest.raises(ct.InputError, match="damaged"):
        ct.load(tmp_path)
    file.unlink()
    with pytest.raises(ct.InputError, match="no history"):
        _ = ct.load(tmp_path).history


def test_the_importance_is_each_changes_share_of_the_gain():
    def loss(values, x):
        return 1 + x + 0.6 * abs(values["x0"] - 1) + 0.2 * (values["way"] == "old")

    space = {f"x{at}": ct.Range(0, 1) for at in range(6)} | {"way": ct.Choice(["old", "new"])}
    result = tuned(ct.Function(loss, space), evaluations=1000)
    assert list(result.importance)[:2] == ["x0", "way"]
    assert [result.importance[name] for name in ("x0", "way")] == pytest.approx([0.6, 0.4], abs=0.05)
    assert "was old; about" in str(result)


def test_changes_that_help_only_together_share_the_gain():
    def loss(values, x):
        return x + {"aa": 1, "ab": 1.2, "ba": 5, "bb": 0.5}[values["one"] + values["other"]]

    space = dict.fromkeys(("one", "other"), ct.Choice(["a", "b"]))
    assert tuned(ct.Function(loss, space)).importance == pytest.approx({"one": 0.5, "other": 0.5})


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_disaster_counts_although_losses_vary_by_factors(seed):
    def loss(values, instance):
        return instance[0] * (1 - values["x"] / 2) * (300 if values["x"] > 0.6 and instance[1] < 0.05 else 1)

    rng = np.random.default_rng(seed)
    instances = list(zip(rng.lognormal(0, 0.7, 200), rng.random(200), strict=True))
    problem = ct.Function(loss, {"x": ct.Range(0, 1)}, default={"x": 0.1})
    assert 0.3 < tuned(problem, instances, evaluations=3000, holdout=0, seed=seed).alpha["x"] <= 0.6


def test_the_tuners_own_time_is_not_taken_for_the_time_of_evaluations(monkeypatch):
    clock, build = [0.0], Surrogate.__init__
    monkeypatch.setattr("certune._search.trials.monotonic", lambda: clock[0])

    def slow_once(*arguments):
        monkeypatch.setattr(Surrogate, "__init__", build)
        clock[0] += 4  # as an import
        build(*arguments)

    def loss(values, x):
        clock[0] += 0.01
        return abs(values["x"] - x)

    monkeypatch.setattr(Surrogate, "__init__", slow_once)
    result = tuned(ct.Function(loss, SIMPLE.space, default={"x": 0.9}), evaluations=None, seconds=20)
    assert 18 < clock[0] <= 20
    assert result.alpha["x"] == pytest.approx(0.3, abs=0.05)


def test_a_price_for_failure_that_nothing_pays_changes_nothing():
    options = {"default": {"x": 0.9}, "structure": theory.AffineTests(1, tests=2)}
    plain, priced = (
        tuned(ct.Function(SIMPLE.loss, SIMPLE.space, **options, failure=each)) for each in (None, 1e6)
    )
    assert priced.certificate.to_dict() == plain.certificate.to_dict()
    assert priced.certificate.gain["default"].status == "certified"


def test_a_value_is_never_shown_outside_its_range():
    problem = ct.Function(lambda values, x: 1 - values["x"], {"x": ct.Range(0.5, 0.9996)})
    result = tuned(problem)
    assert "x               0.9996  " in str(result)
    assert result._repr_html_().count(">0.9996<") == 2


def test_a_start_that_no_search_would_find_is_kept():
    problem = ct.Function(
        lambda values, x: x + 1 + (values["a"] != 0.123456789), {"a": ct.Range(0, 1), "b": ct.Range(0, 1)}
    )
    assert tuned(problem, start=[{"a": 0.9}, {"a": 0.123456789}]).alpha["a"] == 0.123456789
    for start, message in (
        ({"a": 2}, "start of 'a' must be"),
        ([{"A": 0}], "Did you mean"),
        (3, "takes values"),
    ):
        with pytest.raises(ct.InputError, match=message):
            tuned(problem, start=start)


@pytest.mark.parametrize("has_ids", [False, True])
def test_instances_keep_the_sides_that_an_earlier_result_gave_them(has_ids):
    def given(points):
        return {str(POINTS.index(each)): each for each in points} if has_ids else points

    first, later = tuned(instances=given(POINTS[:100])), POINTS[::-1]
    second = tuned(instances=given(later), start=first, seed=1, holdout=0.5)
    for role in ("tuning", "held_out"):
        assert with_role(first, role, POINTS) < with_role(second, role, later)
    assert first.alpha["x"] in second.history["x"]
    assert second.certificate.look == 2


def test_instances_that_an_ancestor_tuned_on_never_certify(tmp_path):
    first = tuned(instances=POINTS[:50], holdout=0)
    second = tuned(instances=POINTS[50:], start=first)
    assert second.certificate.look == 1
    with pytest.raises(ct.InputError, match="already used"):
        second.certify(POINTS[:50])
    second.save(tmp_path)
    third = tuned(start=tmp_path)
    assert (third.losses["role"][:50] == "tuning").all()
    assert third.losses.filter(pl.col("role") == "held_out").height == second.instances.held_out


def test_a_few_wrong_values_are_found_among_many_that_are_right():
    space = {f"x{at}": ct.Choice([0, 1, 2]) if at % 2 else ct.Range(0, 1) for at in range(30)}
    default = dict.fromkeys(space, 0)
    best = default | {"x3": 2, "x8": 0.7, "x21": 1}

    def excess(values):
        return sum(min(abs(values[name] - best[name]), 1) for name in space) / 3

    def loss(values, instance):
        return instance[0] * np.exp(excess(values) + 0.1 * np.sin(instance[1] * (1 + sum(values.values()))))

    rng = np.random.default_rng(0)
    instances = list(zip(rng.lognormal(size=600), rng.uniform(0, 1000, 600), strict=True))
    result = tuned(ct.Function(loss, space, default=default), instances, evaluations=3000, holdout=0)
    assert excess(result.alpha) < excess(default) / 3
