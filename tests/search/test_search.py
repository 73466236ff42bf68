import numpy as np
import pytest
import workloads
from samples import GROUPS, described, plain, stores
from scipy import optimize

import certune as ct

BEST_KNOWN = {"ridge": 1.467067, "group-lasso": 1.490696, "svm": 0.725921}


def workload(kind, threads=1, **sizes):
    if kind == "svm":
        drawn = workloads.svm(**sizes)
        data, model = (
            ct.Instances.from_arrays(*drawn[:4], cost_groups=drawn.groups),
            plain(ct.CostSensitiveSVM),
        )
    else:
        drawn = workloads.regression(**sizes)
        data = ct.Instances.from_arrays(*drawn[:4])
        model = plain(ct.Ridge if kind == "ridge" else ct.GroupLasso, drawn.groups)
    return ct.Objective(model, data, threads=threads)


@pytest.mark.parametrize("kind", BEST_KNOWN)
def test_the_best_known_loss_is_reached(kind):
    objective = workload(kind)
    found = ct.minimize(objective, bounds=workloads.BOX)
    assert found.loss == pytest.approx(BEST_KNOWN[kind], rel=5e-4)
    assert objective(found.alpha).loss == pytest.approx(found.loss, rel=1e-9)


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("kind", BEST_KNOWN)
def test_no_other_start_does_better_on_other_seeds(kind, seed):
    objective, edges = workload(kind, N=100, n=30, nv=30, d=12, p=4, seed=seed), np.log(workloads.BOX)

    def in_logs(logs):
        point = objective(np.exp(logs))
        return point.loss, point.gradient * np.exp(logs)

    starts = np.random.default_rng(seed).uniform(-1, 4, (5, 4))
    best = min(optimize.minimize(in_logs, start, jac=True, bounds=[edges] * 4).fun for start in starts)
    assert ct.minimize(objective, bounds=workloads.BOX).loss <= best * (1 + 5e-4)


def test_a_group_that_is_off_at_the_best_shared_value_is_woken():
    """Large noise columns keep the shared penalty so high that the one useful, small column is always off."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((40, 40, 25))
    y = x[..., 0] + 0.5 * rng.standard_normal((40, 40))
    x[..., 1:] *= 30
    data = ct.Instances.from_arrays(x, y, validation=0.7)
    objective = ct.Objective(plain(ct.GroupLasso, [0] + [1] * 24), data)
    shared = min(np.geomspace(1e-3, 1e4, 50), key=lambda value: objective([value, value]).loss)
    assert objective([shared, shared]).gradient[0] == 0
    found = ct.minimize(objective, bounds=(1e-3, 1e4))
    assert found.loss < 0.4 * objective([shared, shared]).loss
    assert found.alpha["0"] < shared / 10


@pytest.mark.parametrize("kind", BEST_KNOWN)
def test_the_answer_does_not_depend_on_threads_or_on_earlier_calls(kind):
    one, three = (workload(kind, threads, N=170, n=20, nv=10, d=8, p=4) for threads in (1, 3))
    three([9, 9, 0.1, 0.1])
    assert ct.minimize(one) == ct.minimize(three) == ct.minimize(three)


def test_bounds_by_name_are_kept_and_edges_are_flagged():
    objective = ct.Objective(ct.Ridge(GROUPS), described(stores()))
    found = ct.minimize(objective, bounds={"price": (30, 70), "noise": (0.01, 0.1)})
    assert (found.alpha["price"], found.alpha["noise"]) == (30, 0.1)
    assert {name: found.edges[name] for name in ("price", "noise")} == {"price": "lower", "noise": "upper"}


def test_a_search_on_a_sample_finishes_on_all_instances():
    objective = workload("ridge", N=3000, n=8, nv=4, d=4, p=4)
    found = ct.minimize(objective, bounds=workloads.BOX)
    point = objective(found.alpha)
    assert point.loss == pytest.approx(found.loss, rel=1e-12)
    assert np.abs(point.gradient * list(found.alpha.values())).max() < 1e-3 * point.loss


@pytest.mark.parametrize("bounds", [(0, 1), (2, 1), (1, np.inf), (1, 2, 3), 5, {"prize": (1, 2)}])
def test_faulty_bounds_are_refused(bounds):
    with pytest.raises(ct.InputError, match=r"Bounds are two|Did you mean 'price'"):
        ct.minimize(ct.Objective(ct.Ridge(GROUPS), described(stores(4))), bounds=bounds)


@pytest.mark.parametrize("alpha", [[1, 2], [1, 2, 0], [1, 2, np.nan], {"price": 1}, "abc"])
def test_a_faulty_alpha_is_refused(alpha):
    with pytest.raises(ct.InputError, match="alpha"):
        ct.Objective(ct.Ridge(GROUPS), described(stores(4)))(alpha)


def test_a_penalty_for_each_of_forty_columns_does_as_well_as_sparse_ho():
    drawn = workloads.regression()
    objective = ct.Objective(plain(ct.GroupLasso), ct.Instances.from_arrays(*drawn[:4]))
    assert ct.minimize(objective, bounds=workloads.BOX).loss <= 1.5006
