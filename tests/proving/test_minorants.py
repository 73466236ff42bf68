"""Each minorant against the true loss, on awkward instances and boxes."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from flint import fmpq, fmpq_mat

import certune as ct
from certune._data.batch import Batch, Layout, Rows, starts_of
from certune._search.minorant import corners

COLUMNS = tuple("abcdef")
GROUPS = {"one": ["a"], "two": ["b", "c"], "three": ["d", "e", "f"]}
MEMBERS = [[0], [1, 2], [3, 4, 5]]
DESIGNS = [
    "plain",
    "wide",
    "twins",
    "near twins",
    "zero column",
    "badly scaled",
    "noiseless",
    "binary",
    "levels",
]


def validation_losses(model, coefficients, rows):
    return rows.mean(model.family.losses_at(coefficients, rows))


def design(rng, kind, rows):
    x = rng.standard_normal((rows, 6))
    if kind == "twins":  # across groups, and on the training rows only
        x[:-5, 1] = x[:-5, 0]
    elif kind == "near twins":
        x[:-5, 3] = x[:-5, 1] + 1e-5 * x[:-5, 3]
    elif kind == "zero column":
        x[:-5, rng.integers(6)] = 0
    elif kind == "levels":  # indicators that sum to 1 on the training rows, within one group
        x[:, 3:] = np.eye(4)[
            np.r_[rng.integers(rng.integers(1, 4), size=rows - 5), rng.integers(4, size=5)], :3
        ]
    elif kind == "badly scaled":
        x *= 10.0 ** rng.uniform(-3, 3, 6)
    return (x > 0).astype(float) if kind == "binary" else x


def batch_of(rng, kind, classify=False, problems=9):
    """Problems of different sizes, with weights. The last five rows of each validate."""
    tables = []
    for _ in range(problems):
        rows = 5 + rng.integers(*((1, 6) if kind == "wide" else (7, 20)))
        x = design(rng, kind, rows)
        y = x @ (rng.standard_normal(6) / (np.abs(x).mean(axis=0) + 1e-9))
        y += rng.standard_normal(rows) * (kind != "noiseless")
        y = np.where(y > 0, 1.0, -1.0) if classify else y
        tables.append((x, y, rng.uniform(0.2, 3, rows), rng.integers(-1, 3, rows)))

    def rows_of(part):
        columns = [np.concatenate([table[k][part] for table in tables]) for k in range(4)]
        return Rows(*columns, starts_of(np.array([len(table[1][part]) for table in tables])))

    return Batch(rows_of(slice(-5)), rows_of(slice(-5, None)), Layout(COLUMNS, COLUMNS, tuple(GROUPS)))


def boxes(rng, p, count):
    """Wide, thin, mixed and flat boxes, some of them in the corners of [1e-4, 1e4]."""
    for _ in range(count):
        width = rng.choice([1e-7, 0.02, 0.3, 1, 3, 18], p if rng.random() < 0.5 else 1) * np.ones(p)
        width[rng.random(p) < 0.15] = 0
        place = np.where(rng.random(p) < 0.2, rng.integers(2, size=p), rng.random(p))
        lower = 1e-4 * np.exp(place * (np.log(1e8) - width))
        yield lower, lower * np.exp(width)


def points_in(rng, lower, upper):
    inner = rng.random((3, len(lower)))
    inner[0] = 0.5
    found = [*(lower * (upper / lower) ** inner), *(lower + (upper - lower) * inner)]
    every = corners(lower[None], upper[None], np.flatnonzero(lower < upper))[0]
    return np.clip([*every[rng.permutation(len(every))[:4]], *found], lower, upper)


def interpolated(minorant, lower, upper, alpha):
    """The minorant at alpha, in the coordinates that its proof uses."""
    axes = np.flatnonzero(lower < upper)
    values = minorant.at_corners(lower[None], upper[None], axes)[0]
    share = (alpha - lower)[axes] / (upper - lower)[axes]
    if hasattr(minorant, "_bend"):
        share *= ((1 + upper * minorant._bend) / (1 + alpha * minorant._bend))[axes]
    bits = np.arange(2 ** len(axes))[:, None] >> np.arange(len(axes)) & 1
    return values @ np.where(bits, share, 1 - share).prod(axis=1)


def check(rng, minorant, truth, p, count):
    """No minorant is above the truth. Returns the share of them that came within 5% of it."""
    tight = []
    for number, (lower, upper) in enumerate(boxes(rng, p, count)):
        if number == count // 4:  # as a search does, which changes ridge's coordinates
            minorant.meet([minorant])
        for alpha in points_in(rng, lower, upper):
            below, losses = interpolated(minorant, lower, upper, alpha), truth(alpha)
            assert not (below > losses).any(), (lower, upper, alpha, below, losses)
            tight += list(below >= 0.95 * losses)
    return np.mean(tight)


def problem(rows, k):
    own = slice(rows.starts[k], rows.starts[k + 1])
    return rows.features[own], rows.target[own], rows.weight[own], rows.cost_group[own]


def rational(array):
    return fmpq_mat([[fmpq(*float(x).as_integer_ratio()) for x in row] for row in np.atleast_2d(array)])


def exact_ridge(batch, matrices):
    """The loss in rational arithmetic, with the intercept as one more column."""
    squares = [rational(np.pad(each, ((0, 0), (0, 1)))) for each in matrices]
    squares = [each.transpose() * each for each in squares]
    prepared = []
    for k in range(len(batch.train)):
        forms = []
        for rows in (batch.train, batch.validation):
            x, y, weight, _ = problem(rows, k)
            a, b, w = (
                rational(np.column_stack([x, np.ones(len(y))])),
                rational(y[:, None]),
                rational(np.diag(weight)),
            )
            forms += [a.transpose() * w * a, a.transpose() * w * b, b.transpose() * w * b]
        prepared.append((*forms, sum(w[i, i] for i in range(len(y)))))

    def truth(alpha):
        penalty = sum(
            (each * rational(value)[0, 0] for each, value in zip(squares, alpha, strict=True)), fmpq_mat(7, 7)
        )
        losses = []
        for gram, pull, _, held, aim, size, mass in prepared:
            theta = (gram + penalty).solve(pull)
            losses.append(float((theta.transpose() * (held * theta - 2 * aim) + size)[0, 0] / mass))
        return np.array(losses)

    return truth


@pytest.mark.parametrize("kind", DESIGNS)
def test_ridge_is_below_the_exact_loss(kind):
    rng = np.random.default_rng([1, DESIGNS.index(kind)])
    batch = batch_of(rng, kind)
    truth = exact_ridge(batch, [np.eye(6)[each] for each in MEMBERS])
    assert check(rng, ct.Ridge(GROUPS).minorant(batch), truth, 3, 40) > 0.25


@pytest.mark.parametrize("kind", ["plain", "twins", "zero column", "badly scaled"])
def test_ridge_with_matrices_overlaps_and_a_free_column_is_below_the_exact_loss(kind):
    rng = np.random.default_rng([2, DESIGNS.index(kind)])
    batch, dense = batch_of(rng, kind), rng.standard_normal((2, 5))
    model = ct.Ridge(
        {"low": ["b", "c", "d"], "high": ["d", "e", "f"]},
        penalties={"smooth": ct.Penalty.difference(COLUMNS[1:]), "dense": ct.Penalty(dense, COLUMNS[1:])},
        unpenalized="a",
    )
    last = np.eye(6)[1:]
    matrices = [last[:3], last[2:], np.diff(last, axis=0), dense @ last]
    if kind == "zero column":  # a free column of zeros has no exact inverse to compare with
        batch.train.features[:, 0] = rng.standard_normal(len(batch.train.target))
    assert check(rng, model.minorant(batch), exact_ridge(batch, matrices), 4, 25) > 0.2


@pytest.mark.parametrize("kind", ["levels", "wide", "binary", "zero column"])
def test_ridge_with_dependent_free_columns_is_below_the_shortest_minimiser(kind):
    rng = np.random.default_rng([7, DESIGNS.index(kind)])
    batch, model = batch_of(rng, kind), ct.Ridge({"one": ["a"], "two": ["b", "c"]}, unpenalized=COLUMNS[3:])

    def loss(k, alpha):
        (x, y, weight, _), (x_val, y_val, weight_val, _) = (
            problem(batch.train, k),
            problem(batch.validation, k),
        )
        table = np.column_stack([x, y])
        means = np.average(table, axis=0, weights=weight)
        table = np.vstack(
            [(table - means) * np.sqrt(weight)[:, None], np.eye(3, 7) * np.sqrt(alpha[[0, 1, 1], None])]
        )
        theta = np.linalg.lstsq(table[:, :6], table[:, 6], rcond=1e-11)[0]
        return np.average(((x_val - means[:6]) @ theta + means[6] - y_val) ** 2, weights=weight_val)

    assert (
        check(rng, model.minorant(batch), lambda alpha: np.array([loss(k, alpha) for k in range(9)]), 2, 12)
        > 0.4
    )


@pytest.mark.parametrize("kind", DESIGNS)
def test_the_group_lasso_is_below_its_best_minimiser(kind):
    rng = np.random.default_rng([3, DESIGNS.index(kind)])
    batch, model = batch_of(rng, kind), ct.GroupLasso(GROUPS)
    state = model.prepare(batch)

    def truth(alpha):
        return validation_losses(model, model.fit(state, alpha), batch.validation)

    assert check(rng, model.minorant(batch), truth, 3, 40) > 0.2
    check(rng, model.minorant(batch), lambda alpha: model.optimistic(batch, alpha), 3, 3)


def test_the_group_lasso_covers_both_ends_of_a_tie():
    """Equal columns with equal penalties share θ = 0.75 in any way, and only the first one validates."""
    train = Rows(np.ones((2, 2)), np.ones(2), np.ones(2), np.zeros(2, int), np.array([0, 2]))
    for target, least in ((1.0, 0.25**2), (-1.0, 1.0), (0.3, 0.0)):
        held = Rows(np.array([[1.0, 0]]), np.array([target]), np.ones(1), np.zeros(1, int), np.array([0, 1]))
        batch = Batch(train, held, Layout(("a", "b"), ("a", "b")))
        minorant = ct.GroupLasso(intercept=False).minorant(batch)
        for width in (0, 1e-6, 0.1):
            assert interpolated(minorant, np.ones(2) - width, np.ones(2) + width, np.ones(2)) <= least


@pytest.mark.parametrize("kind", DESIGNS)
def test_the_svm_is_below_the_loss(kind):
    rng = np.random.default_rng([4, DESIGNS.index(kind)])
    batch, model = batch_of(rng, kind, classify=True), ct.CostSensitiveSVM(lam=0.5)
    state = model.prepare(batch)

    def truth(alpha):
        return validation_losses(model, model.fit(state, alpha), batch.validation)

    assert check(rng, model.minorant(batch), truth, 3, 40) > 0.2


@pytest.mark.parametrize("classify", [False, True])
def test_against_a_conic_solver(classify):
    rng = np.random.default_rng(5)
    batch = batch_of(rng, "plain", classify, problems=1)
    (x, y, weight, group), (x_val, y_val, weight_val, _) = (
        problem(batch.train, 0),
        problem(batch.validation, 0),
    )
    theta, alpha = cp.Variable(7), cp.Parameter(3, nonneg=True)
    fit, held = x @ theta[:6] + theta[6], x_val @ theta[:6] + theta[6]
    if classify:
        hinges = cp.multiply(weight / weight.sum(), cp.pos(1 - cp.multiply(y, fit)))
        costs = (group[:, None] == np.arange(3)) @ alpha + (group < 0)
        training, losses = cp.sum_squares(theta) / 2 + costs @ hinges, cp.pos(1 - cp.multiply(y_val, held))
    else:
        norms = cp.hstack([cp.norm(theta[each]) for each in MEMBERS])
        training, losses = weight @ cp.square(fit - y) + alpha @ norms, cp.square(held - y_val)
    program = cp.Problem(cp.Minimize(training))
    minorant = (ct.CostSensitiveSVM() if classify else ct.GroupLasso(GROUPS)).minorant(batch)
    for centre, width in itertools.product((0.1, 3, 20), (1.01, 1.3, 3)):
        lower = centre * rng.uniform(0.5, 2, 3)
        for point in points_in(rng, lower, lower * width)[2:7]:
            alpha.value = point
            program.solve(solver="CLARABEL")
            loss = np.average(losses.value, weights=weight_val)
            below = interpolated(minorant, lower, lower * width, point)[0]
            assert below <= loss * (1 + 1e-3)  # the conic solver's own accuracy
            assert width > 1.01 or below >= 0.9 * loss


@pytest.mark.parametrize("model", [ct.Ridge(GROUPS), ct.GroupLasso(GROUPS), ct.CostSensitiveSVM()], ids=repr)
def test_the_allowance_is_small_on_a_point(model):
    batch, alpha = (
        batch_of(np.random.default_rng(6), "plain", model.family.takes_classes),
        np.array([0.5, 2, 7]),
    )
    losses = validation_losses(model, model.fit(model.prepare(batch), alpha), batch.validation)
    slack = losses - interpolated(model.minorant(batch), alpha, alpha, alpha)
    assert (slack >= 0).all()
    assert slack.max() < 1e-4 * losses.mean()
