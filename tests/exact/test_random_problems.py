"""Seeded random problems against z3. CERTUNE_SEEDS=500 makes a longer run."""

import os
import random
from fractions import Fraction

import numpy as np
import pytest
from exact.oracle import Undecided, check_convex_loss, check_loss, random_problem

from certune import exact

SEEDS = range(int(os.environ.get("CERTUNE_SEEDS", "30")) // 6)
pytestmark = pytest.mark.filterwarnings("ignore:.*no training minimiser")
FAMILIES = ["convex", "flat", "norm", "quartic", "jump"]


def loss_or_none(find, *arguments):
    try:
        return find(*arguments)
    except exact.NoMinimiserError:
        return None


def random_alpha(rng, keywords):
    return {
        k: exact.Real(Fraction(rng.randint(12 * a, 12 * b), 12))
        for k, (a, b) in keywords["hyperparameters"].items()
    }


def piece_at(landscape, value):
    def holds(piece):
        above = piece.low < value or (piece.includes_low and piece.low == value)
        return above and (value < piece.high or (piece.includes_high and piece.high == value))

    (piece,) = filter(holds, landscape.pieces)
    return piece


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_one_hyperparameter(family, seed):
    rng = random.Random(f"{family}{seed}")
    keywords = random_problem(rng, family)
    problem, training = exact.Problem(**keywords), exact.Problem(**keywords | {"validation": None})
    landscape = problem.landscape()
    ends = {end for piece in landscape.pieces for end in (piece.low, piece.high)}
    alphas = [{"a": end} for end in sorted(ends)] + [random_alpha(rng, keywords) for _ in range(4)]
    losses = [loss_or_none(problem.loss, alpha) for alpha in alphas]
    assert [loss_or_none(landscape, alpha) for alpha in alphas] == losses

    if all(piece.formula is not None for piece in landscape.pieces):
        threshold = losses[-1].enclosure(3)[0]
        region, best = problem.region({}, threshold), problem.minimize([{}])
        assert [region.contains(alpha) for alpha in alphas] == [loss >= threshold for loss in losses]
        under = problem.region({}, "tau") if family != "quartic" else None
        for alpha, loss in zip(alphas, losses, strict=True) if under else ():
            assert [under.contains(alpha | {"tau": tau}) for tau in (loss, threshold)] == [
                True,
                loss >= threshold,
            ]
        low, high = keywords["hyperparameters"]["a"]
        assert all(best.loss <= landscape(Fraction(k, 16)) for k in range(16 * low, 16 * high + 1))
        assert all(best.loss < loss or (best.attained and best.loss == loss) for loss in losses)
        assert (landscape(best.alpha) == best.loss) == best.attained

    check = check_convex_loss if family == "norm" else check_loss
    try:
        for alpha, loss in zip(alphas, losses, strict=True):
            if alpha["a"].is_rational:
                attained = check(keywords, alpha, loss_or_none(training.loss, alpha), loss)
                assert piece_at(landscape, alpha["a"]).has_minimiser == attained
    except Undecided:
        pytest.skip("z3 gave up")


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) * 3 // 5])
@pytest.mark.parametrize("family", ["convex", "flat", "jump"])
def test_two_hyperparameters(family, seed):
    rng = random.Random(f"two{family}{seed}")
    keywords = random_problem(rng, family, ("a", "b"))
    keywords["validation"] = None if family == "jump" else keywords["validation"]
    problem = exact.Problem(**keywords)
    alphas = [random_alpha(rng, keywords) for _ in range(12)]
    losses = [loss_or_none(problem.loss, alpha) for alpha in alphas]
    threshold = losses[0].enclosure(3)[0]
    region = problem.region({}, threshold)
    assert [region.contains(alpha) for alpha in alphas] == [loss >= threshold for loss in losses]

    best = problem.minimize([{}], gap=0.25)
    assert best.loss == loss_or_none(problem.loss, best.alpha)
    # A decomposition for the bound itself confirms it on the whole box.
    everywhere = problem.labelings([{}], Fraction(best.lower.enclosure(8)[0] * 64 // 1, 64))
    assert list(everywhere.witnesses) == [(1,)]
    try:
        check_loss(
            keywords,
            alphas[0],
            loss_or_none(exact.Problem(**keywords | {"validation": None}).loss, alphas[0]),
            losses[0],
        )
    except Undecided:
        pytest.skip("z3 gave up")


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) * 3 // 5])
def test_many_group_lassos_against_their_closed_form(seed):
    problem = exact.Problem(
        train="(s - x)**2 + (t - y)**2 + a*norm(s, t)",
        validation="abs(s - u) + (t - v)**2" if seed % 2 else "(s - u)**2 + (t - v)**2",
        hyperparameters={"a": (0, 9)},
        parameters={"s": None, "t": None},
    )
    rng = np.random.default_rng(seed)
    u, v = rng.normal(size=(2, 5)).round(1)
    x, y = (np.array([u, v]) + rng.normal(size=(2, 5))).round(1)
    best = problem.minimize(dict(zip("xyuv", row, strict=True)) for row in zip(x, y, u, v, strict=True))

    def mean_losses(alphas):
        shrink = np.maximum(0, 1 - np.asarray(alphas)[:, None] / np.maximum(2 * np.hypot(x, y), 1e-9))
        return (np.abs(shrink * x - u) ** (2 - seed % 2) + (shrink * y - v) ** 2).mean(axis=1)

    assert mean_losses([float(best.alpha["a"])])[0] == pytest.approx(float(best.loss), rel=1e-12)
    assert mean_losses(np.linspace(0, 9, 90_001)).min() >= float(best.loss) - 1e-12
