"""Several tuned settings, and the choice among them."""

import json

import numpy as np
import pytest

import certune as ct
from certune._report.html import page

BEST = {"left": (0.1, 0.2), "right": (0.9, 0.1), "top": (0.5, 0.9)}


def instances(count, seed=0):
    rng = np.random.default_rng(seed)
    kinds = rng.choice(list(BEST), count).tolist()
    return [{"kind": kind, "best": rng.normal(BEST[kind], 0.03), "noise": rng.random()} for kind in kinds]


def distance(values, instance):
    return min(float(np.hypot(*(instance["best"] - [values["a"], values["b"]]))), 1.0)


def describe(instance):
    return {"kind": instance["kind"], "noise": instance["noise"], "absent": None}


PROBLEM = ct.Function(distance, {"a": ct.Range(0, 1), "b": ct.Range(0, 1)}, loss_range=(0, 1))


def tuned(data=None, problem=PROBLEM, **options):
    usual = {"portfolio": 3, "features": describe, "evaluations": 4000, "threads": 1}
    return ct.tune(problem, data or instances(150), **usual | options)


def fresh_loss(result):
    return np.mean([distance(result.choose(each), each) for each in instances(200, 1)])


@pytest.fixture(scope="module")
def result():
    return tuned()


def test_each_kind_gets_a_setting_and_the_certificate_is_about_the_choice(result):
    data, held_out = instances(150), result.losses.filter(role="held_out")
    chosen = [distance(result.choose(data[int(at)]), data[int(at)]) for at in held_out["instance"]]
    assert held_out["tuned"].to_list() == chosen
    assert held_out["best_single"].to_list() == [
        distance(result.alpha, data[int(at)]) for at in held_out["instance"]
    ]
    loss, single = fresh_loss(result), np.mean([distance(result.alpha, each) for each in instances(200, 1)])
    assert len(result.portfolio) == 3
    assert loss < 0.2 * single
    assert loss < result.certificate.risk.bound
    assert 0 < result.certificate.gain.best_single.bound < single - loss
    assert result.certificate.gain.default.status == "certified"
    assert len(result.history) <= 4000
    assert result.history["a"].null_count() == len(held_out)
    assert "portfolio=3" in page(*result.stored)


def test_the_held_out_draws_change_nothing_that_is_learned(result):
    data = instances(150)
    for at in result.losses.filter(role="held_out")["instance"]:
        data[int(at)] |= {"kind": "other", "best": data[int(at)]["best"] / 2}
    other = tuned(data)
    assert (other.alpha, other.learned) == (result.alpha, result.learned)


def test_useless_features_leave_one_setting():
    result = tuned(features=lambda instance: instance["noise"])
    assert result.portfolio == [result.alpha]
    assert fresh_loss(result) < 1.02 * fresh_loss(tuned(portfolio=None, features=None))


def test_a_saved_portfolio_chooses_and_is_certified_again(result, tmp_path):
    result.save(tmp_path)
    fresh, loaded = instances(60, 2), ct.load(tmp_path, model=PROBLEM, features=describe)
    assert list(map(loaded.choose, fresh)) == list(map(result.choose, fresh))
    again = loaded.certify(fresh, threads=1)
    assert again.held_out.tuned.loss == pytest.approx(np.mean([distance(result.choose(x), x) for x in fresh]))
    assert again.choose(fresh[0]) == result.choose(fresh[0])
    assert (
        json.loads((tmp_path / "result.json").read_text())["learned"]["portfolio"]["settings"]
        == result.portfolio
    )
    for given in ({}, {"model": PROBLEM}):
        with pytest.raises(ct.InputError, match="features="):
            ct.load(tmp_path, **given).choose(fresh[0])
    with pytest.raises(ct.InputError, match="always give the same"):
        ct.load(tmp_path, model=PROBLEM, features=lambda _: [1]).choose(fresh[0])


def test_a_structure_does_not_cover_a_selector():
    structure = ct.theory.AffineTests(2, tests=2)
    problem = ct.Function(distance, PROBLEM.space, loss_range=(0, 1), structure=structure)
    result = tuned(problem=problem, evaluations=300)
    assert result.certificate.uniform.risk.status == "not_made"
    assert "too little room for a portfolio" in " ".join(result.warnings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": None}, "go together"),
        ({"portfolio": 1}, "portfolio"),
        ({"features": ["kind"]}, "must be a function"),
        ({"features": lambda instance: instance["size"]}, "features raised KeyError"),
        ({"features": lambda instance: instance}, "the feature 'best' is array"),
        ({"features": lambda instance: {instance["kind"]: 1}}, "always give the same"),
        ({"prove": 5}, "not a portfolio"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ct.InputError, match=message):
        tuned(**options)
