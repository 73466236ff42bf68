"""Statement 3 and η, against the betting bound itself and a population whose best alpha is known."""

import itertools
import json
import logging

import numpy as np
import polars as pl
import pytest
import workloads
from scipy import stats

import certune as ct
from certune._certify.proof import prove
from certune._certify.regret import confidence_bounds
from certune._certify.statements import draw_means
from certune._confidence import lower_confidence_bound
from certune._proving import relaxation
from certune._proving.explore import explore
from certune._search.space import Box

PLAIN = {"intercept": False, "scale": False}


@pytest.mark.parametrize("draws", [10, 70, 3000])
def test_on_one_corner_it_is_the_betting_bound(draws):
    rng = np.random.default_rng(draws)
    for spread, delta in itertools.product((0, 0.05, 3), (0.3, 1e-4)):
        own = rng.uniform(0, 3, draws)
        other = np.clip(own + spread * rng.standard_normal(draws), 0, 3)
        wanted = lower_confidence_bound(other - own, -3, delta)
        found = confidence_bounds(other.reshape(1, -1, 1), own, 3, delta)[0]
        assert wanted - 1e-4 <= found <= wanted + 1e-9


def test_a_box_is_below_the_betting_bound_between_its_corners():
    """Corners whose noise cancels in the middle, and minorants too low to bet on."""
    rng = np.random.default_rng(0)
    for low in (0, -2):
        for _ in range(20):
            own, values = rng.uniform(0, 1, 60), rng.uniform(low * (rng.random((60, 1)) < 0.2), 1, (60, 4))
            found = confidence_bounds(values[None], own, 1, 0.05)[0]
            for weights in (*np.eye(4), *rng.dirichlet(np.ones(4) / 2, 3)):
                assert (
                    -1
                    < found
                    <= lower_confidence_bound(np.maximum(values @ weights, 0) - own, -1, 0.05) + 1e-9
                )


def proof_on(objective, alpha, box, clip, delta=0.05, eta=True):
    data = objective.data
    losses = draw_means(objective(alpha).losses, data.draws(), clip)
    counted = data if eta else data.take(slice(0))
    options = {"held_out_losses": losses, "delta": delta, "seconds": 60, "threads": 1}
    return prove(objective.criterion, alpha, box, clip, counted=counted, held_out=data, **options), losses


@pytest.mark.parametrize("family", [ct.Ridge, ct.GroupLasso, ct.CostSensitiveSVM])
def test_regret_and_eta_match_a_grid_with_folds_and_units(family):
    unit = np.random.default_rng(1).integers(25, size=40)
    if family is ct.CostSensitiveSVM:
        w, model, clip = workloads.svm(N=40, n=12, d=2, p=1), family(), 1.1
    else:
        w, model, clip = workloads.regression(N=40, n=16, d=4, p=2), family([0, 0, 1, 1]), 3.0
    objective = ct.Objective(
        model, ct.Instances.from_arrays(w.A, w.b, folds=2, unit=unit), clip=clip, threads=1
    )
    alpha = np.array([30.0, 0.2])
    proof, own = proof_on(objective, alpha, Box(np.full(2, 0.1), np.full(2, 30.0)), clip)
    draws = objective.data.draws()
    grid = [objective(each) for each in itertools.product(np.geomspace(0.1, 30, 15), repeat=2)]
    regret = -min(
        lower_confidence_bound(draw_means(each.losses, draws, clip) - own, -clip, 0.05) for each in grid
    )
    eta = own.mean() - min(each.loss for each in grid)
    assert (proof.regret.status, proof.regret.draws) == ("certified", len(own))
    assert regret <= proof.regret.bound <= regret + 0.02 * own.mean()
    assert eta <= proof.eta <= eta + 0.02 * own.mean()


def test_the_regret_statement_fails_no_more_often_than_delta():
    """One row each: θ = ±1/(1 + α), and the validation target is θ's sign, or with chance 0.2 its opposite.

    With s = 1/(1 + α) the expected loss is s² − 1.2s + 1, so the regret is (s − 0.6)². No loss exceeds 4.
    """
    rng, box, alpha, delta, runs, draws = (
        np.random.default_rng(2),
        Box(*np.array([[0.01], [100.0]])),
        20.0,
        0.4,
        120,
        300,
    )
    truth, ones, bounds = (1 / (1 + alpha) - 0.6) ** 2, np.ones((draws, 1)), []
    for _ in range(runs):
        data = ct.Instances.from_arrays(
            ones[:, None], ones, ones[:, None], rng.choice([1, -1], (draws, 1), p=[0.8, 0.2])
        )
        objective = ct.Objective(ct.Ridge(**PLAIN), data, clip=4, threads=1)
        bounds.append(proof_on(objective, np.array([alpha]), box, 4.0, delta, eta=False)[0].regret.bound)
    assert np.sum(np.array(bounds) < truth) <= stats.binom.ppf(0.5, runs, delta)
    assert np.median(bounds) < 1.5 * truth


def test_exploring_leaves_a_poor_basin_and_keeps_a_good_point():
    """Two kinds of instance want α = 0.1 or α = 10, and clipping makes a basin of each. The second is commoner."""
    count = 450  # more than are explored
    ones, aims = np.ones((count, 1)), np.where(np.arange(count) % 3 == 0, 1 / 1.1, 1 / 11)[:, None]
    objective = ct.Objective(
        ct.Ridge(**PLAIN), ct.Instances.from_arrays(ones[:, None], ones, ones[:, None], aims)
    )
    task, box = objective.criterion, Box(*np.array([[1e-3], [1e3]]))
    for data in (objective.data, objective.data.take(slice(30))):
        found = [explore(task, data, box, 0.05, np.array([0.1]), threads) for threads in (1, 2)]
        assert found[0] == found[1] == pytest.approx(10, rel=0.02)
        best = np.array([10.0])
        assert explore(task, data, box, 0.05, best, 1) is best


@pytest.fixture(scope="module")
def population():
    w = workloads.regression(N=500, n=12, nv=8, d=4, p=2)
    return ct.Ridge(w.groups), ct.Instances.from_arrays(w.A, w.b, w.Av, w.bv)


def test_tune_makes_the_statement_and_the_clock_only_widens_it(population, caplog):
    with caplog.at_level(logging.INFO, "certune"):
        full = ct.tune(*population, prove=60).to_dict()
    rushed = ct.tune(*population, prove=1e-9, threads=1).to_dict()
    regret, eta = full["certificate"]["regret"], full["certificate"]["uniform"]["excess"]["eta"]
    assert (regret["closed"], regret["weak"], regret["draws"]) == (True, False, full["instances"]["held_out"])
    assert 0 <= eta < 0.02 * full["held_out"]["tuned"]["loss"]
    assert "Proving the regret: at most" in caplog.text

    assert rushed["alpha"] == full["alpha"]
    assert rushed["certificate"]["risk"] == full["certificate"]["risk"]
    trivial = rushed["certificate"]["regret"]
    assert trivial["bound"] == pytest.approx(full["certificate"]["risk"]["bound"], rel=1e-4)
    assert trivial["bound"] > 2 * regret["bound"]
    assert "weak" in trivial["reason"]
    assert rushed["certificate"]["uniform"]["excess"]["eta"] == pytest.approx(
        rushed["certificate"]["uniform"]["risk"]["loss"]
    )


def test_ctrl_c_in_the_proof_only_widens_it(population, monkeypatch):
    full, survey, calls = (
        ct.tune(*population, prove=60).to_dict(),
        relaxation.Relaxation.survey,
        itertools.count(),
    )

    def interrupting(self, *arguments):
        if self.draw_count > 1 and next(calls) == 8:
            raise KeyboardInterrupt
        return survey(self, *arguments)

    monkeypatch.setattr(relaxation.Relaxation, "survey", interrupting)
    stopped = ct.tune(*population, prove=60).to_dict()
    assert stopped["alpha"] == full["alpha"]
    assert not stopped["certificate"]["regret"]["closed"]
    assert stopped["certificate"]["regret"]["bound"] > full["certificate"]["regret"]["bound"]


def test_without_draws_nothing_is_claimed():
    w = workloads.regression(N=12, n=12, nv=8, d=4, p=2)
    data = ct.Instances.from_arrays(w.A, w.b, w.Av, w.bv)
    certificate = ct.tune(ct.Ridge(w.groups), data, prove=60).to_dict()["certificate"]
    assert (certificate["regret"]["status"], certificate["regret"]["bound"]) == ("not_made", None)
    assert certificate["uniform"]["excess"]["status"] == "not_made"


def test_the_command_proves(run, tmp_path):
    w = workloads.regression(N=80, n=20, d=2, p=2)
    columns = {"id": np.repeat(np.arange(80), 20), "a": w.A[..., 0].ravel(), "b": w.A[..., 1].ravel()}
    pl.DataFrame({**columns, "y": w.b.ravel()}).write_csv(tmp_path / "data.csv")
    arguments = "tune", tmp_path / "data.csv", "--instance", "id", "--target", "y", "--prove", 60
    regret = json.loads(run(*arguments, "--json").out)["certificate"]["regret"]
    assert (regret["status"], regret["closed"]) == ("certified", True)
    assert "no other values in the ranges have an expected" in " ".join(run(*arguments).out.split())
