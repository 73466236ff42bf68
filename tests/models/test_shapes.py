"""The methods for shared, wide, tall and sparse data give what plain dense algebra gives."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import certune as ct

ALPHA = np.array([0.7, 30.0, 4.0])


def unnarrowed(family):
    """The same solver, on plain dense rows. It poses as built in, since other subclasses are refused."""
    plain = {"kinds": lambda *_: None, "takes_many_targets": False, "__module__": family.__module__}
    return type("Plain", (family,), plain)


def assert_same_objective(first, second, alpha=ALPHA, tolerance=1e-7):
    one, other = first(alpha), second(alpha)
    np.testing.assert_allclose(one.losses, other.losses, rtol=tolerance)
    np.testing.assert_allclose(
        one.gradient * alpha, other.gradient * alpha, rtol=1e-5, atol=tolerance * one.loss
    )
    np.testing.assert_allclose(first.coefficients(alpha), second.coefficients(alpha), atol=10 * tolerance)
    np.testing.assert_allclose(first.intercepts(alpha), second.intercepts(alpha), atol=100 * tolerance)


def assert_same_result(first, second, tolerance=1e-5):
    for name, losses in first.held_out.items():
        assert losses.unclipped_loss == pytest.approx(second.held_out[name].unclipped_loss, rel=tolerance), (
            name
        )


def shared(rows, width, targets=30):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, width)) + 2
    x[:, 1] = x[:, 0]
    return x, x[:, :5] @ rng.normal(1, 1, (5, targets)) + rng.standard_normal((rows, targets))


@pytest.mark.parametrize(("rows", "width"), [(40, 9), (14, 90)])
@pytest.mark.parametrize(
    "options", [{}, {"unpenalized": [0, 1]}, {"shrink_to": "pooled", "intercept": False}]
)
@pytest.mark.parametrize("split", [{"folds": 3}, {"validation": 0.3}])
def test_targets_on_one_design_equal_separate_instances(rows, width, options, split):
    data, groups = ct.Instances.from_targets(*shared(rows, width), **split), np.arange(width) % 3
    fast, slow = (
        ct.Objective(family(groups, **options), data, loss="relative")
        for family in (ct.Ridge, unnarrowed(ct.Ridge))
    )
    assert_same_objective(fast, slow)


@pytest.mark.parametrize(("rows", "width"), [(40, 9), (14, 60)])
def test_tuning_on_one_design_equals_tuning_separate_instances(rows, width):
    x, y = shared(rows, width, targets=60)
    validates, model = np.arange(rows) % 3 == 0, ct.Ridge(np.arange(width) % 2, unpenalized=2)
    parts = [part for rows in (~validates, validates) for part in (np.tile(x[rows], (60, 1, 1)), y[rows].T)]
    together = ct.tune(model, ct.Instances.from_targets(x, y, split=validates, independent=True))
    assert_same_result(together, ct.tune(model, ct.Instances.from_arrays(*parts)), 1e-4)


def test_a_shared_design_is_stored_once():
    x, y = shared(200, 50, targets=4000)
    tracemalloc.start()
    ct.Objective(ct.Ridge(np.arange(50) % 3), ct.Instances.from_targets(x, y))(ALPHA)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes * 4000 / 4


def wide(width, rows=14, count=9, scale=1.0):
    rng = np.random.default_rng(1)
    x = rng.standard_normal((count, rows + 6, width))
    y = x[..., :40].sum(axis=2) + rng.standard_normal(x.shape[:2])
    return x[:, :rows] * scale, y[:, :rows] * scale, x[:, rows:] * scale, y[:, rows:] * scale


@pytest.mark.parametrize("scale", [1, 1e8])
@pytest.mark.parametrize(
    ("rows", "width", "groups"), [(14, 300, 3), (14, 300, 150), (310, 300, 3), (250, 300, 3)]
)
def test_large_ridge_matches_the_singular_value_decomposition(rows, width, groups, scale):
    arrays = a, b, a_val, b_val = wide(width, rows, 2, scale)
    group, alpha = np.arange(width) % groups, np.geomspace(0.5, 50, groups)
    objective = ct.Objective(ct.Ridge(group, scale=False), ct.Instances.from_arrays(*arrays))

    def loss(alpha):
        ease, losses = alpha[group] ** -0.5, []
        for x, y, x_val, y_val in zip(a, b, a_val, b_val, strict=True):
            left, values, right = np.linalg.svd((x - x.mean(axis=0)) * ease, full_matrices=False)
            theta = ease * (
                right.T @ (left.T @ (y - y.mean()) * (values > 1e-10 * scale) * values / (values**2 + 1))
            )
            losses.append(np.mean(((x_val - x.mean(axis=0)) @ theta + y.mean() - y_val) ** 2))
        return np.mean(losses)

    step = 1e-4 * np.cos(np.arange(groups))
    assert objective(alpha).loss == pytest.approx(loss(alpha), rel=1e-6)
    slope = (loss(alpha * (1 + step)) - loss(alpha * (1 - step))) / 2
    assert objective(alpha).gradient @ (alpha * step) == pytest.approx(
        slope, rel=1e-3, abs=1e-9 * loss(alpha)
    )


def family_on(family, arrays, **options):
    a, b, a_val, b_val = arrays
    if issubclass(family, ct.CostSensitiveSVM):
        costs = [np.arange(len(each)) % 3 for each in b]
        return family(), ct.Instances.from_arrays(a, np.sign(b), a_val, np.sign(b_val), cost_groups=costs)
    return family(np.arange(a[0].shape[1]) % 3, **options), ct.Instances.from_arrays(*arrays)


@pytest.mark.parametrize("family", [ct.GroupLasso, ct.CostSensitiveSVM])
def test_wide_problems_are_solved_in_the_span_of_their_rows(family):
    fast, slow = (
        ct.Objective(*family_on(each, wide(240), unpenalized=5)) for each in (family, unnarrowed(family))
    )
    assert_same_objective(fast, slow)


@pytest.mark.parametrize("family", [ct.Ridge, ct.GroupLasso, ct.CostSensitiveSVM])
def test_memory_for_wide_data_does_not_grow_as_its_width_squared(family):
    model, data = family_on(family, wide(6000, count=2))
    ct.Objective(model, data)(ALPHA)  # compiles
    tracemalloc.start()
    ct.Objective(model, data).coefficients(ALPHA)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 6000**2 / 10


@pytest.mark.parametrize("options", [{}, {"shrink_to": "pooled", "unpenalized": [0, 1]}])
@pytest.mark.parametrize("family", [ct.Ridge, ct.GroupLasso, ct.CostSensitiveSVM])
def test_sparse_matrices_equal_dense_ones(family, options):
    a, b, a_val, b_val = wide(150, count=20)
    a, a_val = (np.where((np.abs(each) > 2) | (np.arange(150) < 2), each + 1, 0) for each in (a, a_val))
    stored = [sparse.csr_matrix(each) for each in a], b, [sparse.coo_array(each) for each in a_val], b_val
    fast = ct.Objective(*family_on(family, stored, **options))
    assert_same_objective(fast, ct.Objective(*family_on(unnarrowed(family), (a, b, a_val, b_val), **options)))


def products(count, levels):
    rng = np.random.default_rng(2)
    store = np.repeat(np.arange(count), 20)
    product = (rng.integers(0, levels, count)[store] + rng.integers(0, 4, len(store))) % levels
    x = rng.standard_normal((len(store), 3))
    sales = x.sum(axis=1) + rng.normal(0, 2, levels)[product] + rng.standard_normal(len(store))
    frame = pl.DataFrame(
        {"store": store, "product": product, "sales": sales, **{f"x{k}": x[:, k] for k in range(3)}}
    )
    return ct.Instances.from_frame(frame, instance="store", target="sales", categorical="product")


def test_text_with_many_levels_equals_its_dense_indicators():
    def tuned(family):
        model = family({"product": "product"}, penalties={"smooth": ct.Penalty.difference("x*")})
        return ct.tune(model, products(100, 90), bounds=(0.01, 1e3))

    assert_same_result(tuned(ct.Ridge), tuned(unnarrowed(ct.Ridge)))


def test_thousands_of_levels_need_no_dense_table():
    data, model = products(1500, 3000), ct.Ridge({"product": "product", "rest": "x*"})
    tracemalloc.start()
    objective = ct.Objective(model, data)
    objective([1, 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 30_000 * len(objective.columns) / 10
    text = " ".join(str(ct.tune(model, data)).split())
    assert "The pooled model was limited to 256 of the" in text
    assert "levels of 'product' that the pilot never saw" in text


def test_work_that_cannot_fit_in_memory_is_refused_with_its_size():
    x = sparse.random_array((40, 90_000), density=1e-3, rng=0)
    data = ct.Instances.from_arrays([x], np.ones((1, 40)))
    with pytest.raises(ct.InputError, match=r"90,000 hyperparameters, and the limit is 5,000"):
        ct.Objective(ct.Ridge(), data)
    with pytest.raises(ct.InputError, match=r"GiB"):
        ct.Objective(ct.Ridge(penalties=[ct.Penalty.difference()]), data)


def test_a_wide_design_with_one_huge_column_is_refused_and_not_truncated():
    x, y = shared(14, 90)
    x[:, 5] *= 1e9
    with pytest.raises(ct.ConvergenceError):
        ct.Objective(ct.Ridge([0] * 90, scale=False), ct.Instances.from_targets(x, y))([1.0])


def test_a_sparse_column_far_from_zero_gets_its_dense_scale():
    a, b, *_ = wide(70)
    a = np.where(np.abs(a) > 1.5, a, 0) + 1.7e9 * (np.arange(70) == 0)
    dense, stored = (
        ct.Instances.from_arrays(each, b) for each in (a, [sparse.csr_array(each) for each in a])
    )
    scales = [ct.Objective(ct.Ridge([0] * 70), data).criterion.design.scale for data in (dense, stored)]
    np.testing.assert_allclose(*scales, rtol=1e-6)
