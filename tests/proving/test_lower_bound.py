"""The search as a whole, against grids of the objective."""

import itertools
import signal
import threading

import numpy as np
import polars as pl
import pytest
import workloads

import certune as ct
from certune._proving import branching, frontier, relaxation
from certune._search.minorant import Minorant, corners

BOX = (1e-2, 1e3)
PLAIN = {"intercept": False, "scale": False}


def regression(p=2, instances=24, rows=12, seed=0, **options):
    w = workloads.regression(N=instances, n=rows, nv=8, d=6, p=p, seed=seed)
    return w.groups, ct.Instances.from_arrays(w.A, w.b, w.Av, w.bv, **options)


def objective_of(family, p=2, threads=1, **options):
    if family is ct.CostSensitiveSVM:
        w = workloads.svm(N=16, n=16, nv=16, d=4, p=p, seed=1)
        data = ct.Instances.from_arrays(w.A, w.b, w.Av, w.bv, cost_groups=w.groups)
        return ct.Objective(family(), data, threads=threads)
    groups, data = regression(p, **options)
    return ct.Objective(family(groups), data, threads=threads)


def least_on_grid(evaluate, p, box=BOX, points=None):
    line = np.geomspace(*box, points or {1: 300, 2: 25}[p])
    return min(evaluate(np.array(alpha)).loss for alpha in itertools.product(line, repeat=p))


def assert_brackets(objective, gap=0.005, box=BOX):
    found = ct.lower_bound(objective, box, gap)
    least = least_on_grid(objective, len(objective.names), box)
    assert found.closed
    assert found.lower <= least
    assert found.upper <= found.lower * (1 + gap) * (1 + 1e-12)
    assert found.upper == pytest.approx(objective(found.alpha).loss, rel=1e-7)
    assert all(box[0] <= found.alpha[name] <= box[1] for name in objective.names)
    return found


@pytest.fixture
def no_incumbent(monkeypatch):
    """The bound is never reported above the best loss met, which must not be what keeps it valid."""
    monkeypatch.setattr("certune._run.lower_bound._search_locally", lambda *_: None)
    monkeypatch.setattr("certune._proving.least_loss.LeastLoss.visit", lambda *_: None)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("family", [ct.Ridge, ct.GroupLasso, ct.CostSensitiveSVM])
def test_the_bound_closes_below_a_dense_grid(family, p):
    assert_brackets(objective_of(family, p))


@pytest.mark.parametrize("family", [ct.Ridge, ct.GroupLasso, ct.CostSensitiveSVM])
def test_the_bound_converges_to_the_least_loss_without_being_told_it(family, no_incumbent, monkeypatch):
    objective, run = objective_of(family), branching.BranchAndBound.run
    monkeypatch.setattr(branching.BranchAndBound, "run", lambda self, clock: run(self, clock, 2000))
    found, least = ct.lower_bound(objective, BOX, 1e-9), least_on_grid(objective, 2)
    assert found.upper > 1.01 * least
    assert 0.98 * least < found.lower <= least


@pytest.mark.parametrize("family", [ct.Ridge, ct.GroupLasso])
def test_more_columns_than_rows(family):
    assert_brackets(objective_of(family, rows=5), gap=0.05)


@pytest.mark.parametrize("family", [ct.Ridge, ct.GroupLasso])
def test_folds_units_weights_clipping_and_model_options_together(family):
    rng = np.random.default_rng(3)
    sizes = rng.integers(12, 25, 18)
    A = [rng.standard_normal((size, 5)) + 3 for size in sizes]
    b = [
        each @ rng.normal([1, 0, 0, 2, 0], [1, 1, 0.2, 1, 0.1]) + rng.standard_normal(len(each)) for each in A
    ]
    weights = [rng.uniform(0.5, 2, size) for size in sizes]
    data = ct.Instances.from_arrays(A, b, weights=weights, folds=3, unit=rng.integers(6, size=18))
    groups = {"a": ["x0"], "b": ["x1"], "c": ["x2", "x4"]}
    model = family(groups, fixed={"a": 2.0}, unpenalized="x3", shrink_to="pooled")
    objective = ct.Objective(model, data, clip=0.4, loss="relative")
    unclipped = ct.Objective(model, data, loss="relative")
    found = assert_brackets(objective)
    assert found.alpha["a"] == 2
    assert unclipped(found.alpha).loss > 1.05 * found.upper


def test_penalty_matrices_and_a_shared_design():
    X, Y, _ = workloads.banded(n=30, d=8, targets=20, noise=1.0)
    model = ct.Ridge(penalties={"smooth": ct.Penalty.difference(order=2), "size": np.eye(8)})
    assert_brackets(ct.Objective(model, ct.Instances.from_targets(X, Y, folds=2)))


def test_it_finds_the_basin_that_the_local_search_misses():
    """Here θ_i = 1/(1 + α_i), and each instance's loss is steepness²·‖θ − aim‖²/2, clipped at 1.

    The unclipped mean is least at θ = (0.5, 0.5), where three instances are clipped. Two escape at (0.9, 0.2).
    """
    aims = np.array([[0.5, 0.5], [0.9, 0.2], [0.9, 0.2], [0.1, 0.8]])
    steepness, A = np.sqrt([1, 400, 400, 800])[:, None], np.tile(np.eye(2), (4, 1, 1))
    data = ct.Instances.from_arrays(A, np.ones((4, 2)), A * steepness[:, None], aims * steepness)
    objective = ct.Objective(ct.Ridge(**PLAIN), data, clip=1)
    assert ct.minimize(objective, BOX).loss == pytest.approx(3 / 4, rel=1e-3)
    found = assert_brackets(objective)
    assert found.upper == pytest.approx((1 + 0.125) / 4, rel=1e-3)
    assert list(found.alpha.values()) == pytest.approx([1 / 9, 4], rel=0.02)


@pytest.mark.parametrize("family", [ct.Ridge, ct.GroupLasso, ct.CostSensitiveSVM])
def test_an_enormous_box(family):
    objective = objective_of(family, p=1)
    found = ct.lower_bound(objective, (1e-6, 1e7), gap=0.02)
    assert found.closed
    assert found.lower <= least_on_grid(objective, 1)


@pytest.mark.parametrize("family", [ct.Ridge, ct.GroupLasso, ct.CostSensitiveSVM])
def test_the_answer_does_not_depend_on_threads(family):
    one, three = (ct.lower_bound(objective_of(family, threads=threads), BOX, 0.003) for threads in (1, 3))
    assert one == three


def test_no_time_gives_a_valid_bound():
    objective = objective_of(ct.Ridge)
    found = ct.lower_bound(objective, BOX, seconds=1e-9)
    assert (found.lower, found.closed) == (0, False)
    assert found.upper == objective(found.alpha).loss
    assert "time ran out" in found.reason


def test_ctrl_c_gives_a_valid_bound(monkeypatch):
    objective, survey, calls = (
        objective_of(ct.Ridge, threads=2),
        relaxation.Relaxation.survey,
        itertools.count(),
    )

    def interrupting(*arguments):
        if next(calls) == 40:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return survey(*arguments)

    monkeypatch.setattr(relaxation.Relaxation, "survey", interrupting)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        found = ct.lower_bound(objective, BOX, gap=1e-13)
    finally:
        signal.signal(signal.SIGINT, before)
    assert 0 < found.lower <= least_on_grid(objective, 2)
    assert not found.closed
    assert "stopped" in found.reason


def test_a_full_queue_keeps_the_bound_valid(monkeypatch, no_incumbent):
    monkeypatch.setattr(frontier, "MOST_BOXES", 6)
    objective = objective_of(ct.Ridge)
    found = ct.lower_bound(objective, BOX, gap=1e-6)
    assert 0 < found.lower <= least_on_grid(objective, 2)
    assert not found.closed
    assert "cap" in found.reason


def test_minorants_that_do_not_fit_in_memory_count_as_zero(monkeypatch):
    monkeypatch.setattr(relaxation, "_PROBLEMS_IN_A_BATCH", 8)
    monkeypatch.setattr(relaxation, "MOST_BYTES", 8000)
    objective = objective_of(ct.Ridge)
    found = ct.lower_bound(objective, (3, 3))
    assert found.lower == pytest.approx(objective([3, 3]).losses[:16].sum() / 24)
    assert "8 of 24 fits" in found.reason
    assert "GiB" in found.reason
    monkeypatch.setattr(relaxation, "MOST_BYTES", 3000)  # too little for one instance's rows
    monkeypatch.setattr(ct.Ridge, "minorant", lambda *_: pytest.fail("The rows were copied."))
    assert ct.lower_bound(objective, (3, 3)).lower == 0


def test_an_unpenalised_text_column_whose_indicators_are_dependent():
    rng = np.random.default_rng(7)
    x, level = rng.standard_normal(400), rng.choice(5, 400, p=[0.4, 0.3, 0.2, 0.05, 0.05])
    columns = {"id": np.arange(400) // 20, "x": x, "kind": np.array(list("abcde"))[level]}
    table = pl.DataFrame({**columns, "y": 0.4 * x + level + rng.standard_normal(400)})
    data = ct.Instances.from_frame(table, instance="id", target="y")
    assert_brackets(ct.Objective(ct.Ridge(unpenalized="kind"), data), gap=1e-4)


def test_a_nearly_singular_instance_is_counted_and_explained():
    w = workloads.regression(N=10, n=12, nv=8, d=4, p=2)
    w.A[0, :, 1] = w.A[0, :, 0] + 1e-7 * w.A[0, :, 1]
    data = ct.Instances.from_arrays(w.A, w.b, w.Av, w.bv)
    objective = ct.Objective(ct.Ridge({"g": ["x2", "x3"]}, unpenalized=["x0", "x1"]), data)
    found = ct.lower_bound(objective, (1, 1))
    assert found.lower == pytest.approx(objective([1]).losses[1:].sum() / 10)
    assert "1 of 10 fits" in found.reason
    assert "singular" in found.reason


@pytest.mark.parametrize(
    ("model", "width", "cause"),
    [
        (ct.Ridge(), 40, "too many corners"),
        (ct.GroupLasso(), 9, "too many corners"),
        (ct.Ridge([0] * 501), 501, "500 columns"),
    ],
)
def test_too_large_a_problem_gets_the_trivial_bound_and_its_reason(model, width, cause, no_incumbent):
    rng = np.random.default_rng(4)
    data = ct.Instances.from_arrays(rng.standard_normal((2, 9, width)), rng.standard_normal((2, 9)))
    found = ct.lower_bound(ct.Objective(model, data), BOX)
    assert (found.lower, found.closed) == (0, False)
    assert "weak" in found.reason
    assert cause in found.reason


class Shrunk(ct.Model):
    """A user's model: predict the training mean over 1 + α."""

    def hyperparameters(self, layout):
        return ["shrinkage"]

    def prepare(self, batch):
        return batch.train.mean(batch.train.target), len(batch.layout.columns)

    def fit(self, state, alpha):
        return np.column_stack([np.zeros((len(state[0]), state[1])), state[0] / (1 + alpha[0])])

    def predict(self, coefficients, rows):
        return coefficients[rows.problem, -1]

    def loss(self, predictions, rows):
        return (predictions - rows.target) ** 2


class Nearest(Minorant):
    def __init__(self, batch):
        self.mean, held = batch.train.mean(batch.train.target), batch.validation
        self.aim, self.square = held.mean(held.target), held.mean(held.target**2)

    def at_corners(self, lower, upper, axes):
        ends = self.mean / (1 + lower), self.mean / (1 + upper)
        best = np.clip(self.aim, np.minimum(*ends), np.maximum(*ends))
        least = best**2 - 2 * best * self.aim + self.square * (1 - 1e-12)
        return np.repeat(least[:, :, None], 2 ** len(axes), axis=2)


def with_minorant(make):
    return type("Own", (Shrunk,), {"minorant": lambda self, batch: make(batch)})()


def test_a_users_model_with_its_own_minorant():
    assert_brackets(ct.Objective(with_minorant(Nearest), regression()[1]), gap=1e-3)


@pytest.mark.parametrize("model", [Shrunk(), with_minorant(lambda batch: None)])
def test_a_users_model_without_one_gets_a_weak_bound(model):
    objective = ct.Objective(model, regression()[1])
    found = ct.lower_bound(objective, BOX)
    assert (found.lower, found.closed) == (0, False)
    assert "no minorant" in found.reason
    assert found.upper <= least_on_grid(objective, 1) * (1 + 1e-4)


@pytest.mark.parametrize("shape", [(1,), (1, 24, 3), (1, 5, 2)])
def test_a_minorant_of_the_wrong_shape_is_refused(shape):
    wrong = type("Wrong", (Minorant,), {"at_corners": lambda *_: np.zeros(shape)})
    with pytest.raises(ct.InputError, match="shape"):
        ct.lower_bound(ct.Objective(with_minorant(lambda batch: wrong()), regression()[1]), BOX)


def test_corners_follow_the_bits():
    found = corners(np.array([[1.0, 5, 3]]), np.array([[2.0, 5, 4]]), np.array([0, 2]))
    assert found.tolist() == [[[1, 5, 3], [2, 5, 3], [1, 5, 4], [2, 5, 4]]]


@pytest.mark.parametrize("options", [{"gap": 0}, {"gap": "1%"}, {"seconds": -1}, {"bounds": (2, 1)}])
def test_bad_options_are_refused(options):
    with pytest.raises(ct.InputError):
        ct.lower_bound(objective_of(ct.Ridge), **options)


def test_it_needs_an_objective():
    with pytest.raises(ct.InputError, match="Objective"):
        ct.lower_bound(ct.Ridge())
