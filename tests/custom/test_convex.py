import cvxpy as cp
import numpy as np
import pytest
import workloads

import certune as ct
from certune import theory

DEMANDS = np.random.default_rng(0).uniform(0, 10, 80)


@pytest.mark.parametrize(("model", "norm"), [(ct.Ridge, cp.sum_squares), (ct.GroupLasso, cp.norm2)])
def test_it_reaches_the_built_in_models_loss_and_builds_each_instance_once(model, norm):
    data, built = workloads.regression(N=24, n=15, nv=10, d=8, p=4), []

    def build(alpha, number):
        built.append(number)
        A, b, A_held, b_held = (each[number] for each in data[:4])
        theta = cp.Variable(8)
        penalty = sum(alpha[str(group)] * norm(theta[data.groups == group]) for group in range(4))
        problem = cp.Problem(cp.Minimize(cp.sum_squares(A @ theta - b) + penalty))
        return problem, cp.sum_squares(A_held @ theta - b_held) / 10

    space = {str(group): ct.Range(*workloads.BOX, log=True) for group in range(4)}
    result = ct.tune(ct.Convex(build, space), range(24), holdout=0, clip=1e6, threads=2)
    objective = ct.Objective(
        model(data.groups, intercept=False, scale=False), ct.Instances.from_arrays(*data[:4])
    )
    assert sorted(built) == list(range(24))
    assert result.tuning.loss == pytest.approx(objective(result.alpha).loss, rel=1e-4)
    assert result.tuning.loss <= 1.001 * ct.minimize(objective, workloads.BOX).loss


def newsvendor(alpha, demand):
    sold = cp.Variable(nonneg=True)
    return cp.Problem(cp.Minimize(alpha["stock"] - 4 * sold), [sold <= alpha["stock"], sold <= demand]), None


@pytest.mark.parametrize("integer", [False, True])
def test_the_optimal_value_is_tuned_to_the_known_quantile(integer):
    problem = ct.Convex(newsvendor, {"stock": ct.Range(0, 30, integer=integer)}, loss_range=(-30, 30))
    result = ct.tune(problem, DEMANDS, holdout=0)
    stocks = np.arange(31) if integer else DEMANDS
    losses = stocks - 4 * np.minimum(stocks, DEMANDS[:, None]).mean(axis=0)
    assert result.tuning.loss == pytest.approx(losses.min(), abs=0.05 if integer else 2e-3)
    assert result.description.notes[0].startswith("A full search" if integer else "Implicit gradients")


def test_a_solution_that_jumps_is_raced():
    def build(alpha, threshold):
        x = cp.Variable(bounds=[0, 1])
        return cp.Problem(cp.Minimize((alpha["price"] - threshold) * x)), cp.abs(x - (threshold > 7))

    result = ct.tune(
        ct.Convex(build, {"price": ct.Range(0, 10)}, loss_range=(0, 1)), DEMANDS, evaluations=1200
    )
    assert result.description.notes[0].startswith("Racing")
    assert result.alpha["price"] == pytest.approx(7, abs=0.4)


def test_gradients_keep_to_a_budget_and_a_cluster_gives_the_same():
    from distributed import Client

    problem = ct.Convex(newsvendor, {"stock": ct.Range(0, 30)}, loss_range=(-30, 30))
    result = ct.tune(problem, DEMANDS[:40], evaluations=300)
    made = int(result.description.notes[0].split()[-2])
    assert 200 < made + 2 * result.instances.held_out <= 300
    with Client(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        assert ct.tune(problem, DEMANDS[:40], evaluations=300, client=client).to_dict() == result.to_dict()


def bounded(alpha, top):
    x = cp.Variable()
    return cp.Problem(cp.Minimize(cp.square(x)), [x >= alpha["a"], x <= top]), cp.square(x - 1)


def test_an_infeasible_solve_names_its_instance_or_counts_as_told():
    space, tops = {"a": ct.Range(0, 3)}, {f"top {at}": 5 if at != 3 else -1 for at in range(15)}
    with pytest.raises(ct.ConvergenceError, match=r"instance 'top 3' at a=.*infeasible"):
        ct.tune(ct.Convex(bounded, space), tops)
    result = ct.tune(ct.Convex(bounded, space, failure=9), tops)
    assert result.losses["tuned_unclipped"][3] == 9
    assert result.alpha["a"] == pytest.approx(1, abs=0.01)


def test_an_inaccurate_solve_names_its_instance(monkeypatch):
    monkeypatch.setattr("certune._models.custom.cone_program._ATTEMPTS", [{"max_iter": 2}])
    with pytest.raises(ct.ConvergenceError, match=r"instance '\d+' at a=1.5, the solve is inaccurate"):
        ct.tune(ct.Convex(bounded, {"a": ct.Range(0, 3)}), [5] * 5)


X = cp.Variable()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda p, _: (cp.Problem(cp.Minimize(p["a"] * p["a"] * cp.square(X))), X), "not DPP"),
        (lambda p, _: (cp.Problem(cp.Minimize(-p["a"] * cp.square(X))), X), "not convex"),
        (lambda p, _: cp.Problem(cp.Minimize(p["a"] * cp.square(X))), r"or \(problem, None\)"),
        (lambda p, _: (cp.Problem(cp.Minimize(p["a"] * cp.square(X))), cp.Variable()), "a variable that"),
        (lambda p, _: (cp.Problem(cp.Minimize(p["a"] * cp.square(X))), cp.hstack([X, X])), "one real"),
        (lambda p, _: (cp.Problem(cp.Minimize(p["a"].value * cp.square(X))), None), "none of the parameters"),
        (lambda p, _: (cp.Problem(cp.Minimize(cp.square(X - cp.Parameter()))), X), "without a value"),
        (lambda p, _: (cp.Problem(cp.Minimize(cp.square(X) - p["a"])), None), "outside loss_range"),
        (lambda p, _: p["b"], "raised KeyError"),
    ],
)
def test_a_problem_that_cannot_be_tuned_is_explained(build, message):
    with pytest.raises(ct.CertuneError, match=message):
        ct.tune(ct.Convex(build, {"a": ct.Range(1, 2)}), range(5))


def test_the_unconstrained_count_is_refused_in_a_box():
    with pytest.raises(ct.InputError, match="BoxedRidge"):
        ct.tune(ct.Convex(bounded, {"a": ct.Range(0, 3)}, structure=theory.Ridge(1, 1)), [5] * 5)


def test_a_maximum_that_is_made_small_gets_a_warning():
    def build(alpha, top):
        return cp.Problem(cp.Maximize(X), [alpha["a"] + top >= X]), None

    result = ct.tune(ct.Convex(build, {"a": ct.Range(1, 2)}), range(5))
    assert result.alpha == {"a": 1}
    assert "maximum" in result.warnings[0]


@pytest.mark.parametrize("integer", [False, True])
def test_a_parameter_for_the_data_may_be_shared_between_instances(integer):
    shared, buffer = cp.Parameter(2), np.zeros(2)

    def build(alpha, demand):
        buffer[:] = demand, demand / 2
        shared.value, x = buffer, cp.Variable(integer=integer)
        return cp.Problem(cp.Minimize(x), [x >= shared[0] + alpha["a"]]), cp.abs(x - shared[1])

    result = ct.tune(ct.Convex(build, {"a": ct.Choice([1, 2])}), range(6), holdout=0)
    np.testing.assert_allclose(result.losses["tuned_unclipped"], np.arange(6) / 2 + 1, atol=1e-6)
